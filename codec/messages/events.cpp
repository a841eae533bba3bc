#include "codec/messages/events.hpp"

#include "codec/msgpack/fields.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {

[[gnu::flatten]] void write_event(Buffer& out, const Event& event) {
  Burst burst(out, event.key.text.size() + event.reason.size() + event.variables.size() + event.error.size() +
                       event.code.value_or("").size() + event.gateway.size() + event.worker_id.size() +
                       event.worker_name.size());
  BasicWriter writer(burst);
  const auto open = [&](std::size_t more_fields) {
    writer.map(2 + more_fields + 2 * count_present(event.times.has_value()));
    // The usual name is written as a constant, which needs no call.
    event.kind == EventKind::completed ? writer.field("event", name_of(EventKind::completed))
                                       : writer.field("event", name_of(event.kind));
    writer.field("key", event.key);
    if (event.times) writer.field("waited_ms", event.times->waited).field("ran_ms", event.times->ran);
  };
  if (event.kind == EventKind::activated) {
    open(5);
    writer.field("gateway", event.gateway).field("worker_id", event.worker_id).field("worker_name", event.worker_name);
    writer.field("deadline", event.deadline_unix_ms).field("attempt", event.attempt);
  } else if (event.kind == EventKind::requeued || event.kind == EventKind::returned) {
    open(1 + count_present(event.unstarted));
    writer.field("reason", event.reason);
    if (event.unstarted) writer.field("unstarted", true);
  } else {
    const bool failed = event.kind == EventKind::failed;
    open(count_present(event.run != unknown_run, failed, event.code.has_value(), event.retry_after_ms.has_value(),
                       !event.variables.empty()));
    if (event.run != unknown_run) writer.field("run", event.run);
    if (failed) writer.field("error", event.error);
    if (event.code) writer.field("code", *event.code);
    if (event.retry_after_ms) writer.field("retry_after_ms", *event.retry_after_ms);
    if (!event.variables.empty()) writer.field("variables", Packed{event.variables});
  }
}

[[gnu::flatten]] void read_event(Cursor& cursor, Event& event) {
  const auto read_kind = [&](auto name) {
    event.kind = parse_enum<EventKind>(read_string(cursor, name)).value_or(EventKind::unknown);
  };
  const auto read_time = [&](std::string_view name, Millis JobTimes::*time) {
    if (!event.times) event.times.emplace();
    (*event.times).*time = read_millis(cursor, name, Millis(0), Millis::max());
  };
  read_item_fields(cursor, "an event", Field{"event", read_kind},
                   Field{"key", [&](auto name) { event.key = read_key(cursor, name); }},
                   Field{"waited_ms", [&](auto name) { read_time(name, &JobTimes::waited); }},
                   Field{"ran_ms", [&](auto name) { read_time(name, &JobTimes::ran); }},
                   Field{"run", [&](auto name) { event.run = read_run(cursor, name); }},
                   Field{"error", [&](auto name) { event.error = read_string(cursor, name); }},
                   Field{"code", [&](auto name) { event.code = read_string(cursor, name); }},
                   Field{"retry_after_ms", [&](auto name) { event.retry_after_ms = read_unsigned(cursor, name); }},
                   Field{"variables", [&](auto name) { event.variables = read_variables(cursor, name); }},
                   Field{"reason", [&](auto name) { event.reason = read_string(cursor, name); }},
                   Field{"unstarted", [&](auto name) { event.unstarted = read_bool(cursor, name); }},
                   Field{"gateway", [&](auto name) { event.gateway = read_string(cursor, name); }},
                   Field{"worker_id", [&](auto name) { event.worker_id = read_string(cursor, name); }},
                   Field{"worker_name", [&](auto name) { event.worker_name = read_string(cursor, name); }},
                   Field{"deadline", [&](auto name) { event.deadline_unix_ms = read_unsigned(cursor, name); }},
                   Field{"attempt", [&](auto name) { event.attempt = read_attempt(cursor, name); }});
}

EventsWriter::EventsWriter(std::string_view epoch, std::uint64_t seq, std::size_t expected_bytes,
                           std::optional<Ending> ended)
    : fields_(ended ? 4 : 3) {
  buffer_.make_room(expected_bytes);
  Writer writer(buffer_);
  map_at_ = writer.open_map();
  writer.field("op", "events").field("epoch", epoch).field("seq", seq);
  if (ended) writer.field("ended", name_of(*ended));
  writer.set_length(map_at_, fields_);
}

void EventsWriter::add_roster(const Roster& roster) {
  Writer writer(buffer_);
  writer.set_length(map_at_, ++fields_);
  write_roster(writer.put("roster"), roster);
}

void EventsWriter::add_controls(const std::vector<Control>& controls) {
  Writer writer(buffer_);
  writer.set_length(map_at_, ++fields_);
  write_controls(writer.put("controls"), controls);
}

std::string_view EventsWriter::add(const Event& event) {
  Writer writer(buffer_);
  if (events_ == 0) {
    writer.set_length(map_at_, ++fields_);
    events_at_ = writer.put("events").open_array();
  }
  writer.set_length(events_at_, ++events_);
  const std::size_t event_at = buffer_.size();
  write_event(buffer_, event);
  return buffer_.view().substr(event_at);
}

}  // namespace jobstream::codec
