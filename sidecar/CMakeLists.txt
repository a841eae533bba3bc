find_package(absl REQUIRED)

add_library(jobstream_core STATIC
  core/model/job.cpp core/model/profile.cpp core/queues/backlog.cpp core/workers/leases.cpp core/workers/registry.cpp
  core/output/outbox.cpp core/jobs/lifecycle.cpp core/jobs/records.cpp core/jobs/results.cpp
  core/cluster/roll_calls.cpp core/dispatch/placement.cpp core/dispatch/scheduler.cpp core/dispatch/warm_up.cpp
  core/inspect/inspect.cpp core/sessions/sessions.cpp core/commands.cpp core/core.cpp)
jobstream_configure(jobstream_core)
jobstream_build_as_one_unit(jobstream_core)
target_link_libraries(jobstream_core PUBLIC jobstream_codec absl::flat_hash_map absl::inlined_vector)

find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent_core libevent_extra)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS server/status_page.html)
file(READ server/status_page.html status_page)
file(CONFIGURE OUTPUT generated/status_page.inc CONTENT "R\"html(@status_page@)html\"\n" @ONLY)

add_library(jobstream_server STATIC
  server/access.cpp server/heap.cpp server/http_server.cpp server/log.cpp server/metrics.cpp server/routes.cpp
  server/server.cpp server/service.cpp)
jobstream_configure(jobstream_server)
target_include_directories(jobstream_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(jobstream_server PUBLIC JOBSTREAM_VERSION="${PROJECT_VERSION}")
target_link_libraries(jobstream_server
  PUBLIC jobstream_core jobstream_transport fmt::fmt
  PRIVATE absl::strings absl::time spdlog::spdlog PkgConfig::libevent PkgConfig::prometheus)

add_library(jobstream_activator STATIC activator/activator.cpp activator/job_file.cpp)
jobstream_configure(jobstream_activator)
target_link_libraries(jobstream_activator PUBLIC jobstream_client)

add_library(jobstream_runner STATIC runner/job_runner.cpp runner/process.cpp)
jobstream_configure(jobstream_runner)
target_link_libraries(jobstream_runner PUBLIC jobstream_client PRIVATE absl::strings)

add_library(jobstream_cli STATIC
  cli/settings.cpp cli/signals.cpp cli/status_tables.cpp cli/table.cpp cli/terminal.cpp cli/units.cpp)
jobstream_configure(jobstream_cli)
jobstream_build_as_one_unit(jobstream_cli)
target_link_libraries(jobstream_cli PUBLIC jobstream_codec PRIVATE absl::strings absl::time fmt::fmt Threads::Threads)

# Every file that includes CLI11 is in this one unit, because CLI11 takes long to compile, and longer to optimise.
add_executable(jobstream
  cli/main.cpp cli/options.cpp cli/sidecars.cpp
  cli/commands/activate.cpp cli/commands/demo.cpp cli/commands/drain.cpp cli/commands/evict.cpp cli/commands/job.cpp
  cli/commands/keygen.cpp cli/commands/serve.cpp cli/commands/status.cpp cli/commands/tap.cpp cli/commands/work.cpp)
jobstream_configure(jobstream)
jobstream_build_as_one_unit(jobstream)
target_compile_options(jobstream PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_target_properties(jobstream PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(jobstream PRIVATE
  jobstream_activator jobstream_cli jobstream_runner jobstream_server absl::strings CLI11::CLI11)
target_link_options(jobstream PRIVATE LINKER:--as-needed)
