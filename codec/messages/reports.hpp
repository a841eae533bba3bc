// `complete`, `fail`, `release`, `decline`, `extend` and `progress` report on leases.
#pragma once

#include <vector>

#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

struct Report {
  std::uint64_t lease = 0;
  /// A result, or the value of a `progress`. It is empty if absent.
  std::string_view variables{};
  std::string_view error{};
  std::optional<std::string_view> code{};
  std::optional<std::uint64_t> retry_after_ms{};
  Millis extension{};
  std::size_t encoded_bytes = 0;
};

/// `op` is complete, fail, release, decline, extend or progress.
void write_report(Buffer& out, Op op, const Report& report);
/// The request must have one of those ops.
List<Report> read_reports(RequestReader& request);

/// The leases whose report did not simply go through, each list in the order of the request.
struct Reported {
  std::vector<std::uint64_t> stale;
  /// The gateway is to keep these results: the first await their broker's confirmation, and the others their broker.
  std::vector<std::uint64_t> unconfirmed;
  std::vector<std::uint64_t> kept;
};

void write_result(ReplyWriter& reply, const Reported& reported);
/// Refills `reported`, to reuse its vectors. Throws a Refusal.
void read_reported(std::string_view reply, Reported& reported);

}  // namespace jobstream::codec
