#include "codec/messages/offer.hpp"

namespace jobstream::codec {
namespace {

[[gnu::flatten]] OfferedJob read_offered_job(Cursor& cursor) {
  OfferedJob job;
  std::optional<KeyView> key;
  const char* start = cursor.position();
  std::size_t run_field_bytes = 0;
  const auto read_run_field = [&](std::string_view name) {
    const char* value = cursor.position();
    job.run = read_run(cursor, name);
    run_field_bytes = 1 + name.size() + cursor.since(value).size();
  };
  read_item_fields(cursor, "the item", Field{"key", [&](auto name) { key = read_key(cursor, name); }},
                   Field{"job_type", [&](auto name) { job.job_type = read_label(cursor, name); }},
                   Field{"variables", [&](auto name) { job.variables = read_variables(cursor, name); }},
                   Field{"run", read_run_field},
                   Field{"tenant", [&](auto name) { job.tenant = read_label(cursor, name); }},
                   Field{"headers", [&](auto name) { job.headers = read_variables(cursor, name); }},
                   Field{"stream", [&](auto name) { job.stream = read_unsigned(cursor, name); }},
                   Field{"again", [&](auto name) { job.again = read_bool(cursor, name); }});
  if (!key) reject_missing("key");
  job.key = *key;
  require(!job.job_type.empty(), "job_type");
  job.encoded_bytes = cursor.since(start).size() - run_field_bytes;
  return job;
}

}  // namespace

[[gnu::flatten]] void write_offered_job(Buffer& out, const OfferedJob& job) {
  Burst burst(
      out, job.key.text.size() + job.job_type.size() + job.tenant.size() + job.headers.size() + job.variables.size());
  BasicWriter writer(burst);
  const bool has_tenant = job.tenant != default_tenant;
  const bool has_headers = job.headers != empty_map;
  writer.map(3 + count_present(has_tenant, has_headers, job.stream.has_value(), job.again, job.run != unknown_run));
  writer.field("key", job.key).field("job_type", job.job_type).field("variables", Packed{job.variables});
  if (job.run != unknown_run) writer.field("run", job.run);
  if (has_tenant) writer.field("tenant", job.tenant);
  if (has_headers) writer.field("headers", Packed{job.headers});
  if (job.stream) writer.field("stream", *job.stream);
  if (job.again) writer.field("again", true);
}

List<OfferedJob> read_offer(RequestReader& request) { return request.read_list("jobs", read_offered_job); }

}  // namespace jobstream::codec
