#include "codec/messages/offer.hpp"

namespace jobstream::codec {
namespace {

[[gnu::flatten]] OfferedJob read_offered_job(Cursor& cursor) {
  OfferedJob job;
  std::optional<KeyView> key;
  const char* start = cursor.position();
  std::size_t uncounted_bytes = 0;
  std::optional<std::uint64_t> concurrency_limit;
  const auto read_run_field = [&](std::string_view name) {
    const char* value = cursor.position();
    job.run = read_run(cursor, name);
    uncounted_bytes += 1 + name.size() + cursor.since(value).size();
  };
  const auto read_checkpoint = [&](std::string_view name) {
    job.checkpoint = read_progress(cursor, name);
    uncounted_bytes += 1 + name.size() + job.checkpoint.size();
  };
  read_item_fields(
      cursor, "the item", Field{"key", [&](auto name) { key = read_key(cursor, name); }},
      Field{"job_type", [&](auto name) { job.job_type = read_label(cursor, name); }},
      Field{"variables", [&](auto name) { job.variables = read_variables(cursor, name); }},
      Field{"run", read_run_field}, Field{"tenant", [&](auto name) { job.tenant = read_label(cursor, name); }},
      Field{"headers", [&](auto name) { job.headers = read_variables(cursor, name); }},
      Field{"stream", [&](auto name) { job.stream = read_unsigned(cursor, name); }},
      Field{"again", [&](auto name) { job.again = read_bool(cursor, name); }},
      Field{"priority", [&](auto name) { job.priority = read_priority(cursor, name); }},
      Field{"concurrency_key", [&](auto name) { job.concurrency_key = read_label(cursor, name); }},
      Field{"concurrency_limit", [&](auto name) { concurrency_limit = read_unsigned(cursor, name, 1, UINT32_MAX); }},
      Field{"checkpoint", read_checkpoint});
  if (!key) reject_missing("key");
  job.key = *key;
  require(!job.job_type.empty(), "job_type");
  if (concurrency_limit) {
    if (job.concurrency_key.empty()) reject_field("concurrency_limit", "given with a concurrency_key");
    job.concurrency_limit = static_cast<std::uint32_t>(*concurrency_limit);
  }
  job.encoded_bytes = cursor.since(start).size() - uncounted_bytes;
  return job;
}

}  // namespace

[[gnu::flatten]] void write_offered_job(Buffer& out, const OfferedJob& job) {
  Burst burst(out, job.key.text.size() + job.job_type.size() + job.tenant.size() + job.headers.size() +
                       job.variables.size() + job.concurrency_key.size() + job.checkpoint.size());
  BasicWriter writer(burst);
  const bool has_tenant = job.tenant != default_tenant;
  const bool has_headers = job.headers != empty_map;
  const bool has_key = !job.concurrency_key.empty();
  const bool has_limit = has_key && job.concurrency_limit != 1;
  writer.map(3 + count_present(has_tenant, has_headers, job.stream.has_value(), job.again, job.run != unknown_run,
                               job.priority != 0, has_key, has_limit, !job.checkpoint.empty()));
  writer.field("key", job.key).field("job_type", job.job_type).field("variables", Packed{job.variables});
  if (job.run != unknown_run) writer.field("run", job.run);
  if (has_tenant) writer.field("tenant", job.tenant);
  if (has_headers) writer.field("headers", Packed{job.headers});
  if (job.stream) writer.field("stream", *job.stream);
  if (job.again) writer.field("again", true);
  if (job.priority != 0) writer.field("priority", job.priority);
  if (has_key) writer.field("concurrency_key", job.concurrency_key);
  if (has_limit) writer.field("concurrency_limit", job.concurrency_limit);
  if (!job.checkpoint.empty()) writer.field("checkpoint", Packed{job.checkpoint});
}

List<OfferedJob> read_offer(RequestReader& request) { return request.read_list("jobs", read_offered_job); }

}  // namespace jobstream::codec
