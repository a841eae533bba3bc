add_library(jobstream_core STATIC
  model/job.cpp model/profile.cpp queues/backlog.cpp queues/concurrency_keys.cpp
  workers/leases.cpp workers/registry.cpp output/debug_topics.cpp output/outbox.cpp controls/controls.cpp
  jobs/ended_jobs.cpp jobs/events.cpp jobs/journal.cpp jobs/lifecycle.cpp jobs/records.cpp jobs/results.cpp
  cluster/roll_calls.cpp dispatch/placement.cpp dispatch/scheduler.cpp dispatch/warm_up.cpp
  inspect/inspect.cpp sessions/sessions.cpp commands.cpp core.cpp)
jobstream_configure(jobstream_core)
jobstream_build_as_one_unit(jobstream_core)
target_link_libraries(jobstream_core PUBLIC jobstream_codec absl::btree absl::flat_hash_map absl::inlined_vector)
