#include "codec/messages/replies.hpp"
#include "codec/messages/request_writer.hpp"

namespace jobstream::codec {
namespace {

/// A map that counts its own entries.
class Fields {
 public:
  explicit Fields(Buffer& buffer) : writer_(buffer), map_at_(writer_.open_map()) {}

  Writer& start(std::string_view name) {
    writer_.set_length(map_at_, ++count_);
    return writer_.put(name);
  }
  template <class T>
  Fields& add(std::string_view name, const T& value) {
    start(name).put(value);
    return *this;
  }

 private:
  Writer writer_;
  std::size_t map_at_;
  std::uint32_t count_ = 0;
};

void write_stream(Writer& writer, const StreamView& stream) {
  writer.map(5).field("stream", stream.stream).field("gateway", stream.gateway).field("job_type", stream.job_type);
  write_properties(writer.put("properties"), *stream.properties);
  writer.put("workers").array(stream.workers.size());
  for (const WorkerView& worker : stream.workers) {
    writer.map(4).field("worker_id", worker.worker_id).field("capacity", worker.capacity);
    writer.field("active", worker.active).field("revoked", worker.revoked);
  }
}

void write_job(Writer& writer, const JobView& job) {
  const bool leased = !job.gateway.empty();
  const bool waiting = !job.why.empty();
  writer.map(6 + 3 * count_present(leased) + 2 * count_present(waiting));
  writer.field("broker", job.broker).field("key", job.key).field("job_type", job.job_type).field("tenant", job.tenant);
  writer.field("attempt", job.attempt).field("state", job.state);
  if (leased)
    writer.field("gateway", job.gateway).field("worker_id", job.worker_id).field("deadline", job.deadline_unix_ms);
  if (waiting) writer.field("waiting_ms", job.waiting).field("why", job.why);
}

void add(Fields& /*fields*/, std::monostate /*nothing*/) {}

void add(Fields& fields, const Welcome& welcome) {
  fields.add("session", welcome.session).add("epoch", welcome.epoch);
  fields.add("heartbeat_ms", welcome.heartbeat).add("session_timeout_ms", welcome.session_timeout);
  fields.add("max_job_bytes", welcome.max_job_bytes).add("max_message_bytes", welcome.max_message_bytes);
  if (!welcome.topic.empty()) fields.add("push", welcome.push).add("topic", welcome.topic);
  if (welcome.remembered) fields.add("remembered", true);
  if (const auto& keys = welcome.remembered_keys) {
    Writer& writer = fields.start("remembered_keys").array(keys->size());
    for (const Key& key : *keys) writer.put(KeyView::of(key));
  }
  if (welcome.draining) fields.add("draining", true);
}

void add(Fields& fields, const Added& added) { fields.add("stream", added.stream); }

void add(Fields& fields, const Removed& removed) { fields.add("removed", removed.workers).add("seq", removed.seq); }

void add(Fields& fields, const Evicted& evicted) {
  fields.add("removed", evicted.workers).add("evicted", evicted.found);
}

void add(Fields& fields, const Stale& stale) { fields.add("stale", stale.leases); }

void add(Fields& fields, const Reclaimed& reclaimed) {
  Writer& writer = fields.start("leases").array(reclaimed.leases.size());
  for (const auto& lease : reclaimed.leases) lease ? writer.put(*lease) : writer.nil();
}

void add(Fields& fields, const std::vector<StreamView>& streams) {
  Writer& writer = fields.start("streams").array(streams.size());
  for (const StreamView& stream : streams) write_stream(writer, stream);
}

void add(Fields& fields, const std::vector<JobView>& jobs) {
  Writer& writer = fields.start("jobs").array(jobs.size());
  for (const JobView& job : jobs) write_job(writer, job);
}

}  // namespace

Buffer write_ok(std::optional<std::uint64_t> id, const Result& result) {
  Buffer buffer;
  Fields fields(buffer);
  fields.add("op", "ok");
  if (id) fields.add("id", *id);
  std::visit([&](const auto& alternative) { add(fields, alternative); }, result);
  return buffer;
}

Buffer write_error(std::optional<std::uint64_t> id, const Refusal& refusal) {
  Buffer buffer;
  Fields fields(buffer);
  fields.add("op", "error");
  if (id) fields.add("id", *id);
  fields.add("code", name_of(refusal.code())).add("message", std::string_view(refusal.what()));
  return buffer;
}

StatusWriter StatusWriter::for_reply(std::optional<std::uint64_t> id) {
  StatusWriter status;
  Writer writer(status.buffer_);
  writer.map(4 + count_present(id.has_value())).field("op", "ok");
  if (id) writer.field("id", *id);
  status.gateways_at_ = writer.put("gateways").open_array();
  return status;
}

StatusWriter StatusWriter::for_namespace(std::string_view name) {
  StatusWriter status;
  status.gateways_at_ = Writer(status.buffer_).map(4).field("name", name).put("gateways").open_array();
  return status;
}

// Regrowing would copy many mebibytes in one go.
void StatusWriter::expect(std::size_t worker_count) { buffer_.make_room(worker_count * 320); }

void StatusWriter::start_gateway(const PeerView& gateway) {
  Writer writer(buffer_);
  writer.set_length(gateways_at_, ++gateways_);
  writer.map(5).field("name", gateway.name).field("epoch", gateway.epoch).field("subscribed", gateway.subscribed);
  streams_at_ = writer.field("silent_ms", gateway.silent).put("streams").open_array();
  streams_ = 0;
}

void StatusWriter::add_stream(const StreamView& stream) {
  Writer writer(buffer_);
  writer.set_length(streams_at_, ++streams_);
  write_stream(writer, stream);
}

Buffer StatusWriter::finish(const std::vector<PeerView>& brokers, const std::vector<JobTypeView>& job_types) {
  Writer writer(buffer_);
  writer.put("brokers").array(brokers.size());
  for (const PeerView& broker : brokers) {
    writer.map(3).field("name", broker.name).field("epoch", broker.epoch).field("silent_ms", broker.silent);
  }
  writer.put("job_types").array(job_types.size());
  for (const JobTypeView& type : job_types) {
    writer.map(4).field("job_type", type.job_type).field("waiting", type.waiting).field("active", type.active);
    writer.field("oldest_waiting_ms", type.oldest_waiting);
  }
  return std::move(buffer_);
}

}  // namespace jobstream::codec
