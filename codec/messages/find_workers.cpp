#include "codec/messages/find_workers.hpp"

namespace jobstream::codec {

FindWorkers read_find_workers(RequestReader& request) {
  FindWorkers query;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "job_type") query.job_type = read_label(cursor, name);
    if (name == "tenant") query.tenant = read_label(cursor, name);
  });
  require(!query.job_type.empty(), "job_type");
  return query;
}

void write_stream(Writer& writer, const StreamView& stream) {
  writer.map(5).field("stream", stream.stream).field("gateway", stream.gateway).field("job_type", stream.job_type);
  write_properties(writer.put("properties"), *stream.properties);
  writer.put("workers").array(stream.workers.size());
  for (const WorkerView& worker : stream.workers) {
    writer.map(4).field("worker_id", worker.worker_id).field("capacity", worker.capacity);
    writer.field("active", worker.active).field("revoked", worker.revoked);
  }
}

void write_result(ReplyWriter& reply, const std::vector<StreamView>& streams) {
  Writer& writer = reply.start_field("streams").array(streams.size());
  for (const StreamView& stream : streams) write_stream(writer, stream);
}

}  // namespace jobstream::codec
