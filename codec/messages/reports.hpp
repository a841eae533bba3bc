// `complete`, `fail`, `release` and `extend` report on leases, and their reply lists the stale ones.
#pragma once

#include <vector>

#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

struct Report {
  std::uint64_t lease = 0;
  std::string_view variables{};  // empty if absent
  std::string_view error{};
  std::optional<std::string_view> code{};
  std::optional<std::uint64_t> retry_after_ms{};
  Millis extension{};
  std::size_t encoded_bytes = 0;
};

/// `op` is complete, fail, release or extend.
void write_report(Buffer& out, Op op, const Report& report);
/// The request must have one of those ops.
List<Report> read_reports(RequestReader& request);

struct Stale {
  std::vector<std::uint64_t> leases;
};

void write_result(ReplyWriter& reply, const Stale& stale);

}  // namespace jobstream::codec
