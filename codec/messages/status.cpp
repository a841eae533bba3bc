#include "codec/messages/status.hpp"

namespace jobstream::codec {

StatusWriter StatusWriter::for_reply(std::optional<std::uint64_t> id) {
  StatusWriter status;
  Writer writer(status.buffer_);
  status.fields_at_ = writer.open_map();
  status.has_id_ = id.has_value();
  writer.field("op", "ok");
  if (id) writer.field("id", *id);
  status.gateways_at_ = writer.put("gateways").open_array();
  return status;
}

StatusWriter StatusWriter::for_namespace(std::string_view name) {
  StatusWriter status;
  Writer writer(status.buffer_);
  status.fields_at_ = writer.open_map();
  status.gateways_at_ = writer.field("name", name).put("gateways").open_array();
  return status;
}

void StatusWriter::expect(std::size_t worker_count) { buffer_.make_room(worker_count * 320); }

void StatusWriter::start_gateway(const PeerView& gateway) {
  Writer writer(buffer_);
  writer.set_length(gateways_at_, ++gateways_);
  writer.map(7).field("name", gateway.name).field("epoch", gateway.epoch).field("subscribed", gateway.subscribed);
  writer.field("cordoned", gateway.cordoned).field("active", gateway.leases);
  streams_at_ = writer.field("silent_ms", gateway.silent).put("streams").open_array();
  streams_ = 0;
}

void StatusWriter::add_stream(const StreamView& stream) {
  Writer writer(buffer_);
  writer.set_length(streams_at_, ++streams_);
  write_stream(writer, stream);
}

Buffer StatusWriter::finish(const std::vector<PeerView>& brokers, const std::vector<JobTypeView>& job_types,
                            const std::vector<Control>& controls) {
  Writer writer(buffer_);
  writer.put("brokers").array(brokers.size());
  for (const PeerView& broker : brokers) {
    writer.map(3 + count_present(broker.term != no_term));
    writer.field("name", broker.name).field("epoch", broker.epoch).field("silent_ms", broker.silent);
    if (broker.term != no_term) writer.field("term", broker.term);
  }
  writer.put("job_types").array(job_types.size());
  for (const JobTypeView& type : job_types) {
    writer.map(5 + 2 * count_present(type.is_counted));
    writer.field("job_type", type.job_type).field("waiting", type.waiting).field("active", type.active);
    writer.field("oldest_waiting_ms", type.oldest_waiting);
    if (type.is_counted) writer.field("completed", type.completed).field("failed", type.failed);
    writer.put("blocked").map(type.blocked.size());
    for (const auto& [reason, count] : type.blocked) writer.field(reason, count);
  }
  if (!controls.empty()) write_controls(writer.put("controls"), controls);
  writer.set_length(fields_at_, static_cast<std::uint32_t>(4 + count_present(has_id_, !controls.empty())));
  return std::move(buffer_);
}

}  // namespace jobstream::codec
