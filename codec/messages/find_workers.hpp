// `find_workers` lists the streams that serve a job type.
#pragma once

#include <vector>

#include "codec/messages/properties.hpp"
#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

struct FindWorkers {
  std::string_view job_type;
  std::optional<std::string_view> tenant;
};

FindWorkers read_find_workers(RequestReader& request);

struct WorkerView {
  std::string_view worker_id;
  std::uint32_t capacity = 0;
  std::uint32_t active = 0;
  std::uint32_t revoked = 0;
};

/// It points into the sidecar's state, so write it before that changes.
struct StreamView {
  std::uint64_t stream = 0;
  std::string_view gateway;
  std::string_view job_type;
  const Properties* properties = nullptr;
  std::vector<WorkerView> workers{};
};

void write_stream(Writer& writer, const StreamView& stream);
void write_result(ReplyWriter& reply, const std::vector<StreamView>& streams);

}  // namespace jobstream::codec
