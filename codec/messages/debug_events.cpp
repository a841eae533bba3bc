#include "codec/messages/debug_events.hpp"

namespace jobstream::codec {

DebugEventsWriter::DebugEventsWriter(std::uint64_t seq, std::string_view sidecar, std::string_view space) {
  Writer writer(buffer_);
  writer.map(4).field("seq", seq).field("sidecar", sidecar).field("namespace", space);
  events_at_ = writer.put("events").open_array();
}

void DebugEventsWriter::add(const DebugEvent& event, std::uint64_t unix_ms) {
  // A watcher must not make every large result cost twice its size.
  constexpr std::size_t max_variables_bytes = 64 * kibibyte;
  constexpr std::size_t max_text_bytes = 4 * kibibyte;
  Writer writer(buffer_);
  writer.set_length(events_at_, ++events_);
  const std::size_t map_at = writer.open_map();
  std::uint32_t fields = 0;
  const auto add_field = [&](std::string_view name, const auto& value) {
    writer.field(name, value);
    ++fields;
  };
  add_field("event", event.name);
  add_field("time", unix_ms);
  add_field("broker", event.job.broker);
  add_field("key", event.job.key);
  add_field("job_type", event.job.job_type);
  if (!event.job.tenant.empty()) add_field("tenant", event.job.tenant);
  if (event.priority != 0) add_field("priority", event.priority);
  if (!event.concurrency_key.empty()) add_field("concurrency_key", event.concurrency_key);
  if (event.again) add_field("again", true);
  if (!event.gateway.empty()) add_field("gateway", event.gateway);
  if (!event.worker_id.empty()) add_field("worker_id", event.worker_id);
  if (event.attempt != 0) add_field("attempt", event.attempt);
  if (event.waited) add_field("waited_ms", *event.waited);
  if (event.ran) add_field("ran_ms", *event.ran);
  if (!event.reason.empty()) add_field("reason", event.reason);
  if (event.error) add_field("error", truncate_utf8(*event.error, max_text_bytes));
  if (event.code) add_field("code", truncate_utf8(*event.code, max_text_bytes));
  if (event.retry_after_ms) add_field("retry_after_ms", *event.retry_after_ms);
  if (event.variables.size() > max_variables_bytes) {
    add_field("variables_bytes", event.variables.size());
  } else if (!event.variables.empty()) {
    add_field("variables", Packed{event.variables});
  }
  writer.set_length(map_at, fields);
}

}  // namespace jobstream::codec
