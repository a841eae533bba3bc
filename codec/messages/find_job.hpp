// `find_job` says where the jobs with a key are, why they wait, or how they ended.
#pragma once

#include <vector>

#include "codec/messages/events.hpp"
#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

struct FindJob {
  KeyView key;
};

FindJob read_find_job(RequestReader& request);

/// It points into the sidecar's state, so write it before that changes.
struct JobView {
  std::string_view broker;
  KeyView key;
  std::string_view job_type;
  std::string_view tenant;
  std::uint32_t attempt = 0;
  std::string_view state{};
  // These are set if the job has a lease.
  std::string_view gateway{};
  std::string_view worker_id{};
  std::uint64_t deadline_unix_ms = 0;
  Millis running{};
  // These are set while it waits.
  Millis waiting{};
  std::string_view why{};
  Priority priority = 0;
  // These are empty if absent.
  std::string_view concurrency_key{};
  std::string_view progress{};
};

/// A job that has had its final event. It too points into the sidecar's state.
struct EndedJobView {
  std::string_view broker{};
  KeyView key{};
  std::string_view job_type{};
  std::string_view tenant{};
  std::uint32_t attempt = 0;
  EventKind event = EventKind::completed;
  /// A failure's code, or why it was returned. It is empty if absent, as the gateway is.
  std::string_view detail{};
  std::string_view gateway{};
  std::uint64_t ended_at_unix_ms = 0;
  JobTimes times{};
};

struct FoundJobs {
  std::vector<JobView> jobs;
  std::vector<EndedJobView> recent;
};

void write_result(ReplyWriter& reply, const FoundJobs& found);

}  // namespace jobstream::codec
