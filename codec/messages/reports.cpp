#include "codec/messages/reports.hpp"

namespace jobstream::codec {
namespace {

template <Op op>
[[gnu::flatten]] Report read_report(Cursor& cursor) {
  Report report;
  std::optional<std::uint64_t> lease;
  std::optional<std::string_view> error;
  const char* start = cursor.position();
  const Field lease_field{"lease", [&](auto name) { lease = read_unsigned(cursor, name); }};
  const Field variables_field{"variables", [&](auto name) { report.variables = read_variables(cursor, name); }};
  if constexpr (op == Op::complete) {
    read_item_fields(cursor, "the item", lease_field, variables_field);
  } else if constexpr (op == Op::fail) {
    read_item_fields(cursor, "the item", lease_field,
                     Field{"error", [&](auto name) { error = read_utf8(cursor, name); }}, variables_field,
                     Field{"code", [&](auto name) { report.code = read_utf8(cursor, name); }},
                     Field{"retry_after_ms", [&](auto name) { report.retry_after_ms = read_unsigned(cursor, name); }});
  } else if constexpr (op == Op::extend) {
    read_item_fields(
        cursor, "the item", lease_field,
        Field{"lease_ms", [&](auto name) { report.extension = read_millis(cursor, name, Millis(1), max_lease); }});
  } else if constexpr (op == Op::progress) {
    read_item_fields(cursor, "the item", lease_field,
                     Field{"variables", [&](auto name) { report.variables = read_progress(cursor, name); }});
    require(!report.variables.empty(), "variables");
  } else {
    read_item_fields(cursor, "the item", lease_field);
  }
  if (!lease) reject_missing("lease");
  require(op != Op::fail || error.has_value(), "error");
  require(op != Op::extend || report.extension > Millis(0), "lease_ms");
  report.lease = *lease;
  report.error = error.value_or("");
  report.encoded_bytes = cursor.since(start).size();
  return report;
}

}  // namespace

[[gnu::flatten]] void write_report(Buffer& out, Op op, const Report& report) {
  Burst burst(out, report.variables.size() + report.error.size() + report.code.value_or("").size());
  BasicWriter writer(burst);
  writer.map(1 + count_present(op == Op::fail, op == Op::extend, !report.variables.empty(), report.code.has_value(),
                               report.retry_after_ms.has_value()));
  writer.field("lease", report.lease);
  if (op == Op::fail) writer.field("error", report.error);
  if (op == Op::extend) writer.field("lease_ms", report.extension);
  if (!report.variables.empty()) writer.field("variables", Packed{report.variables});
  if (report.code) writer.field("code", *report.code);
  if (report.retry_after_ms) writer.field("retry_after_ms", *report.retry_after_ms);
}

List<Report> read_reports(RequestReader& request) {
  switch (request.op()) {
    case Op::complete: return request.read_list("jobs", read_report<Op::complete>);
    case Op::fail: return request.read_list("jobs", read_report<Op::fail>);
    case Op::extend: return request.read_list("jobs", read_report<Op::extend>);
    case Op::progress: return request.read_list("jobs", read_report<Op::progress>);
    default: return request.read_list("jobs", read_report<Op::release>);
  }
}

void write_result(ReplyWriter& reply, const Reported& reported) {
  reply.field("stale", reported.stale);
  if (!reported.unconfirmed.empty()) reply.field("unconfirmed", reported.unconfirmed);
  if (!reported.kept.empty()) reply.field("kept", reported.kept);
}

void read_reported(std::string_view reply, Reported& reported) {
  for (auto* leases : {&reported.stale, &reported.unconfirmed, &reported.kept}) leases->clear();
  Cursor cursor(reply, max_push_depth);
  read_fields(cursor, "a reply", [&](std::string_view name) {
    if (name == "stale") read_leases(cursor, name, reported.stale);
    if (name == "unconfirmed") read_leases(cursor, name, reported.unconfirmed);
    if (name == "kept") read_leases(cursor, name, reported.kept);
  });
}

}  // namespace jobstream::codec
