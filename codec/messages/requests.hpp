// Any request to a sidecar. The views point into the request's bytes.
#pragma once

#include <variant>

#include "codec/messages/cancel.hpp"
#include "codec/messages/cancel_job.hpp"
#include "codec/messages/confirm.hpp"
#include "codec/messages/control.hpp"
#include "codec/messages/evict.hpp"
#include "codec/messages/find_job.hpp"
#include "codec/messages/find_workers.hpp"
#include "codec/messages/heartbeat.hpp"
#include "codec/messages/hello.hpp"
#include "codec/messages/moves.hpp"
#include "codec/messages/offer.hpp"
#include "codec/messages/pull.hpp"
#include "codec/messages/reclaim.hpp"
#include "codec/messages/reports.hpp"
#include "codec/messages/workers.hpp"

namespace jobstream::codec {

struct Request {
  Op op = Op::unknown;
  std::optional<std::uint64_t> id;
  std::optional<std::string_view> session;
  /// It asks for a bare `ok` to be folded into a later message.
  bool fold = false;
  /// The alternative that belongs to `op`, unless the request is refused.
  std::variant<std::monostate, Hello, AddWorker, RemoveWorker, List<Report>, List<Claim>, List<OfferedJob>,
               List<KeyView>, FindWorkers, FindJob, Evict, JobCount, List<Answer>, List<Leader>, List<Confirmation>,
               Heartbeat, List<ControlChange>, CancelJob>
      arguments;
  /// Why the request is refused. `op`, `id` and `session` are still filled in, as far as they can be read.
  std::optional<Refusal> refusal;
};

Request read_request(std::string_view body);

}  // namespace jobstream::codec
