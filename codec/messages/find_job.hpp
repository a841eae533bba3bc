// `find_job` says where the jobs with a key are, and why they wait.
#pragma once

#include <vector>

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
  // These are set while it waits.
  Millis waiting{};
  std::string_view why{};
};

void write_result(ReplyWriter& reply, const std::vector<JobView>& jobs);

}  // namespace jobstream::codec
