// `offer` hands a broker's jobs to the sidecar.
#pragma once

#include "codec/messages/request_body.hpp"
#include "jobstream/properties.hpp"

namespace jobstream::codec {

struct OfferedJob {
  KeyView key{};
  std::string_view job_type{};
  std::string_view tenant = default_tenant;
  std::string_view headers = empty_map;
  std::string_view variables = empty_map;
  std::optional<std::uint64_t> stream{};
  bool again = false;
  RunId run = unknown_run;
  Priority priority = 0;
  std::string_view concurrency_key{};  // empty if absent
  std::uint32_t concurrency_limit = 1;
  std::string_view checkpoint{};  // empty if absent
  /// The size that counts towards `max_job_bytes`. It leaves out `run` and `checkpoint`, which the library adds, not
  /// the application.
  std::size_t encoded_bytes = 0;
};

void write_offered_job(Buffer& out, const OfferedJob& job);
List<OfferedJob> read_offer(RequestReader& request);

}  // namespace jobstream::codec
