#include "codec/messages/control.hpp"

#include <tuple>

namespace jobstream::codec {
namespace {

double read_rate(Cursor& cursor, std::string_view field) {
  const auto whole = cursor.take_unsigned();
  const double rate = whole ? static_cast<double>(*whole) : cursor.take_real().value_or(0);
  if (!is_rate(rate)) reject_field(field, rate_rule);
  return rate;
}

}  // namespace

bool supersedes(const Control& control, const Control& other) {
  const auto order = [](const Control& each) {
    return std::tie(each.set_at_unix_ms, each.lifted, each.until_unix_ms, each.per_second, each.by);
  };
  return order(control) > order(other);
}

void write_control(Writer& writer, const Control& control, std::optional<Millis> duration) {
  writer.map(2 + count_present(control.lifted, control.per_second > 0, control.until_unix_ms != 0, duration.has_value(),
                               control.set_at_unix_ms != 0, !control.by.empty()));
  writer.field("kind", name_of(control.kind)).field("name", control.name);
  if (control.lifted) writer.field("lifted", true);
  if (control.per_second > 0) writer.field("per_second", control.per_second);
  if (control.until_unix_ms != 0) writer.field("until", control.until_unix_ms);
  if (duration) writer.field("for_ms", *duration);
  if (control.set_at_unix_ms != 0) writer.field("set_at", control.set_at_unix_ms);
  if (!control.by.empty()) writer.field("by", control.by);
}

void write_controls(Writer& writer, const std::vector<Control>& controls) {
  writer.array(controls.size());
  for (const Control& control : controls) write_control(writer, control);
}

ControlChange read_control(Cursor& cursor) {
  ControlChange change;
  Control& control = change.control;
  std::optional<Control::Kind> kind;
  read_fields(cursor, "a control", [&](std::string_view name) {
    if (name == "kind") kind = parse_enum<Control::Kind>(read_string(cursor, name));
    if (name == "name") control.name = read_label(cursor, name);
    if (name == "lifted") control.lifted = read_bool(cursor, name);
    if (name == "per_second") control.per_second = read_rate(cursor, name);
    if (name == "until") control.until_unix_ms = read_unsigned(cursor, name, 1, max_unix_ms);
    if (name == "for_ms") change.duration = read_millis(cursor, name, Millis(1), max_pause);
    if (name == "set_at") control.set_at_unix_ms = read_unsigned(cursor, name, 1, max_unix_ms);
    if (name == "by") control.by = read_label(cursor, name);
  });
  if (!kind) reject_field("kind", "pause, rate or cordon");
  control.kind = *kind;
  require(!control.name.empty(), "name");
  if (kind == Control::Kind::cordon && !is_name(control.name)) reject_field("name", name_rule);
  const bool is_rate = kind == Control::Kind::rate && !control.lifted;
  if (is_rate) require(control.per_second > 0, "per_second");
  if (!is_rate && control.per_second > 0) reject_field("per_second", "absent, except in a rate that is not lifted");
  const bool is_pause = kind == Control::Kind::pause && !control.lifted;
  if (count_present(control.until_unix_ms != 0, change.duration.has_value()) > count_present(is_pause))
    reject_field("until or for_ms", "absent, except for one of them in a pause that is not lifted");
  return change;
}

List<ControlChange> read_control_changes(RequestReader& request) { return request.read_list("controls", read_control); }

void write_result(ReplyWriter& reply, const Controlled& controlled) {
  write_controls(reply.start_field("controls"), controlled.controls);
  reply.field("brokers", controlled.brokers);
}

}  // namespace jobstream::codec
