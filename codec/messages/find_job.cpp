#include "codec/messages/find_job.hpp"

namespace jobstream::codec {
namespace {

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

}  // namespace

FindJob read_find_job(RequestReader& request) {
  std::optional<KeyView> key;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "key") key = read_key(cursor, name);
  });
  if (!key) reject_missing("key");
  return {*key};
}

void write_result(ReplyWriter& reply, const std::vector<JobView>& jobs) {
  Writer& writer = reply.start_field("jobs").array(jobs.size());
  for (const JobView& job : jobs) write_job(writer, job);
}

}  // namespace jobstream::codec
