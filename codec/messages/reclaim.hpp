// `reclaim` asks for new leases on jobs that a gateway started in an earlier session.
#pragma once

#include <vector>

#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

struct Claim {
  std::string_view broker;
  KeyView key;
  std::optional<Millis> lease;
  RunId run = unknown_run;
  /// How long the job has run so far.
  Millis ran{};
  /// The lease under which the gateway has sent this job's result before, or 0.
  std::uint64_t reported_as = 0;
  /// As in the push, so that the job counts towards its key's limit before its broker has offered it again.
  std::string_view concurrency_key{};
};

void write_claim(Buffer& out, const Claim& claim);
List<Claim> read_claims(RequestReader& request);

/// One entry for each claim, in order. A refused claim has no lease.
struct Reclaimed {
  std::vector<std::optional<std::uint64_t>> leases;
};

void write_result(ReplyWriter& reply, const Reclaimed& reclaimed);

}  // namespace jobstream::codec
