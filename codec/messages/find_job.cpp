#include "codec/messages/find_job.hpp"

namespace jobstream::codec {
namespace {

void write_job(Writer& writer, const JobView& job) {
  const bool leased = !job.gateway.empty();
  const bool waiting = !job.why.empty();
  writer.map(6 + 4 * count_present(leased) + 2 * count_present(waiting) +
             count_present(job.priority != 0, !job.concurrency_key.empty(), !job.progress.empty()));
  writer.field("broker", job.broker).field("key", job.key).field("job_type", job.job_type).field("tenant", job.tenant);
  writer.field("attempt", job.attempt).field("state", job.state);
  if (leased) {
    writer.field("gateway", job.gateway).field("worker_id", job.worker_id).field("deadline", job.deadline_unix_ms);
    writer.field("running_ms", job.running);
  }
  if (waiting) writer.field("waiting_ms", job.waiting).field("why", job.why);
  if (job.priority != 0) writer.field("priority", job.priority);
  if (!job.concurrency_key.empty()) writer.field("concurrency_key", job.concurrency_key);
  if (!job.progress.empty()) writer.field("progress", Packed{job.progress});
}

void write_job(Writer& writer, const EndedJobView& job) {
  writer.map(9 + count_present(!job.detail.empty(), !job.gateway.empty()));
  writer.field("broker", job.broker).field("key", job.key).field("job_type", job.job_type).field("tenant", job.tenant);
  writer.field("attempt", job.attempt).field("event", name_of(job.event));
  if (!job.detail.empty()) writer.field(job.event == EventKind::returned ? "reason" : "code", job.detail);
  if (!job.gateway.empty()) writer.field("gateway", job.gateway);
  writer.field("ended_at", job.ended_at_unix_ms).field("waited_ms", job.times.waited).field("ran_ms", job.times.ran);
}

template <class View>
void write_jobs(Writer& writer, const std::vector<View>& jobs) {
  writer.array(jobs.size());
  for (const View& job : jobs) write_job(writer, job);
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

void write_result(ReplyWriter& reply, const FoundJobs& found) {
  write_jobs(reply.start_field("jobs"), found.jobs);
  if (!found.recent.empty()) write_jobs(reply.start_field("recent"), found.recent);
}

}  // namespace jobstream::codec
