#include "codec/messages/push.hpp"

#include <algorithm>

#include "codec/msgpack/fields.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {
namespace {

[[gnu::flatten]] void read_job(Cursor& cursor, PushedJob& job) {
  read_item_fields(cursor, "a job", Field{"lease", [&](auto name) { job.lease = read_unsigned(cursor, name); }},
                   Field{"key", [&](auto name) { job.key = read_key(cursor, name); }},
                   Field{"worker_id", [&](auto name) { job.worker_id = read_string(cursor, name); }},
                   Field{"attempt", [&](auto name) { job.attempt = read_attempt(cursor, name); }},
                   Field{"run", [&](auto name) { job.run = read_run(cursor, name); }},
                   Field{"headers", [&](auto /*name*/) { job.headers = cursor.take_value(); }},
                   Field{"variables", [&](auto /*name*/) { job.variables = cursor.take_value(); }});
}

void read_group(Cursor& cursor, Push& push) {
  const auto group_index = static_cast<std::uint32_t>(push.groups.size());
  PushGroup& group = push.groups.emplace_back();
  read_fields(cursor, "a group", [&](std::string_view name) {
    if (name == "job_type") group.job_type = read_string(cursor, name);
    if (name == "tenant") group.tenant = read_string(cursor, name);
    if (name == "broker") group.broker = read_string(cursor, name);
    if (name == "worker_name") group.worker_name = read_string(cursor, name);
    if (name == "lease_ms") group.lease = read_millis(cursor, name, Millis(1), max_lease);
    if (name == "deadline") group.deadline_unix_ms = read_unsigned(cursor, name);
    if (name == "jobs") {
      read_items(cursor, name,
                 [&] { read_job(cursor, push.jobs.emplace_back(PushedJob{.group_index = group_index})); });
    }
  });
}

}  // namespace

void read_push(std::string_view body, Push& push) {
  push.seq = 0;
  push.ended = {};
  push.groups.clear();
  push.jobs.clear();
  push.revoked.clear();
  Cursor cursor(body, max_push_depth);
  read_fields(cursor, "a push", [&](std::string_view name) {
    if (name == "seq") push.seq = read_unsigned(cursor, name);
    if (name == "groups") read_items(cursor, name, [&] { read_group(cursor, push); });
    if (name == "revoked") read_items(cursor, name, [&] { push.revoked.push_back(read_unsigned(cursor, name)); });
    if (name == "ended") push.ended = read_string(cursor, name);
  });
  require(push.seq > 0, "seq");
}

PushWriter::PushWriter(std::uint64_t seq, std::size_t expected_bytes) {
  buffer_.make_room(expected_bytes);
  Writer writer(buffer_);
  map_at_ = writer.open_map();
  writer.field("seq", seq);
}

[[gnu::flatten]] void PushWriter::start_group(const PushGroup& group) {
  Writer writer(buffer_);
  if (groups_ == 0) groups_at_ = writer.put("groups").open_array();
  writer.set_length(groups_at_, ++groups_);
  {
    Burst burst(buffer_, group.job_type.size() + group.tenant.size() + group.broker.size() + group.worker_name.size());
    BasicWriter fields(burst);
    fields.map(7).field("job_type", group.job_type).field("tenant", group.tenant).field("broker", group.broker);
    fields.field("worker_name", group.worker_name).field("lease_ms", group.lease);
    fields.field("deadline", group.deadline_unix_ms).put("jobs");
  }
  jobs_at_ = writer.open_array();
  jobs_in_group_ = 0;
}

[[gnu::flatten]] void PushWriter::add_job(const PushedJob& job, std::span<const std::string> fetch) {
  Writer(buffer_).set_length(jobs_at_, ++jobs_in_group_);
  {
    const std::string_view all_variables = fetch.empty() ? job.variables : "";
    Burst burst(buffer_, job.key.text.size() + job.worker_id.size() + job.headers.size() + all_variables.size());
    BasicWriter writer(burst);
    writer.map(6 + count_present(job.run != unknown_run))
        .field("lease", job.lease)
        .field("key", job.key)
        .field("worker_id", job.worker_id);
    writer.field("attempt", job.attempt);
    if (job.run != unknown_run) writer.field("run", job.run);
    writer.field("headers", Packed{job.headers}).field("variables", Packed{all_variables});
  }
  if (!fetch.empty()) add_fetched(job.variables, fetch);
}

void PushWriter::add_fetched(std::string_view variables, std::span<const std::string> fetch) {
  const std::size_t map_at = Writer(buffer_).open_map();
  std::uint32_t fetched = 0;
  Cursor cursor(variables, max_request_depth);
  for (auto left = cursor.enter_map().value_or(0); left > 0; --left) {
    const char* entry = cursor.position();
    const auto name = read_string(cursor, "a variable's name");
    cursor.take_value();
    if (std::binary_search(fetch.begin(), fetch.end(), name, std::less<>())) {
      buffer_.append(cursor.since(entry));
      ++fetched;
    }
  }
  Writer(buffer_).set_length(map_at, fetched);
}

Buffer PushWriter::finish(std::optional<Ending> ended) {
  Writer writer(buffer_);
  if (!revoked_.empty()) writer.field("revoked", revoked_);
  if (ended) writer.field("ended", name_of(*ended));
  writer.set_length(map_at_,
                    static_cast<std::uint32_t>(1 + count_present(has_group(), !revoked_.empty(), ended.has_value())));
  return std::move(buffer_);
}

}  // namespace jobstream::codec
