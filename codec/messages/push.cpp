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
                   Field{"variables", [&](auto /*name*/) { job.variables = cursor.take_value(); }},
                   Field{"priority", [&](auto name) { job.priority = read_priority(cursor, name); }},
                   Field{"concurrency_key", [&](auto name) { job.concurrency_key = read_string(cursor, name); }},
                   Field{"checkpoint", [&](auto /*name*/) { job.checkpoint = cursor.take_value(); }});
}

[[gnu::noinline]] void write_steering(Buffer& out, const PushedJob& job) {
  Writer writer(out);
  if (job.priority != 0) writer.field("priority", job.priority);
  if (!job.concurrency_key.empty()) writer.field("concurrency_key", job.concurrency_key);
  if (!job.checkpoint.empty()) writer.field("checkpoint", Packed{job.checkpoint});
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
    if (name == "term") group.term = read_unsigned(cursor, name);
    if (name == "jobs") {
      read_items(cursor, name,
                 [&] { read_job(cursor, push.jobs.emplace_back(PushedJob{.group_index = group_index})); });
    }
  });
}

void read_announcement(Cursor& cursor, Announcement& announcement) {
  read_fields(cursor, "a broker", [&](std::string_view name) {
    if (name == "broker") announcement.broker = read_name(cursor, name);
    if (name == "term") announcement.term = read_unsigned(cursor, name);
    if (name == "call") announcement.call = read_unsigned(cursor, name);
  });
  require(!announcement.broker.empty(), "broker");
}

void write_announcements(Writer& writer, const std::vector<Announcement>& announcements) {
  writer.array(announcements.size());
  for (const auto& [broker, term, call] : announcements) {
    writer.map(1 + count_present(term != no_term, call != 0)).field("broker", broker);
    if (term != no_term) writer.field("term", term);
    if (call != 0) writer.field("call", call);
  }
}

}  // namespace

void read_push(std::string_view body, Push& push) {
  push.seq = 0;
  push.ended = {};
  push.groups.clear();
  push.jobs.clear();
  push.revoked.clear();
  for (auto& leases : push.results) leases.clear();
  push.announcements.clear();
  push.roster.reset();
  push.folded.reset();
  Cursor cursor(body, max_push_depth);
  read_fields(cursor, "a push", [&](std::string_view name) {
    if (name == "seq") push.seq = read_unsigned(cursor, name);
    if (name == "groups") read_items(cursor, name, [&] { read_group(cursor, push); });
    if (name == "revoked") read_leases(cursor, name, push.revoked);
    if (const auto state = parse_enum<ResultState>(name)) read_leases(cursor, name, push.results[index_of(*state)]);
    if (name == "brokers")
      read_items(cursor, name, [&] { read_announcement(cursor, push.announcements.emplace_back()); });
    if (name == "roster") push.roster = read_roster(cursor);
    if (name == "folded") push.folded = read_folded(cursor);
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
    fields.map(7 + count_present(group.term != no_term));
    if (group.term != no_term) fields.field("term", group.term);
    fields.field("job_type", group.job_type).field("tenant", group.tenant).field("broker", group.broker);
    fields.field("worker_name", group.worker_name).field("lease_ms", group.lease);
    fields.field("deadline", group.deadline_unix_ms).put("jobs");
  }
  jobs_at_ = writer.open_array();
  jobs_in_group_ = 0;
}

[[gnu::flatten]] void PushWriter::add_job(const PushedJob& job, std::span<const std::string> fetch) {
  Writer(buffer_).set_length(jobs_at_, ++jobs_in_group_);
  const std::size_t steering_fields =
      count_present(job.priority != 0, !job.concurrency_key.empty(), !job.checkpoint.empty());
  {
    const std::string_view all_variables = fetch.empty() ? job.variables : "";
    Burst burst(buffer_, job.key.text.size() + job.worker_id.size() + job.headers.size() + all_variables.size());
    BasicWriter writer(burst);
    writer.map(6 + count_present(job.run != unknown_run) + steering_fields)
        .field("lease", job.lease)
        .field("key", job.key)
        .field("worker_id", job.worker_id);
    writer.field("attempt", job.attempt);
    if (job.run != unknown_run) writer.field("run", job.run);
    writer.field("headers", Packed{job.headers}).field("variables", Packed{all_variables});
  }
  if (!fetch.empty()) add_fetched(job.variables, fetch);
  if (steering_fields > 0) write_steering(buffer_, job);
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

void PushWriter::add_announcement(const Announcement& announcement) {
  constexpr std::size_t framing_bytes = 40;
  announcements_.push_back(announcement);
  trailer_bytes_ += framing_bytes + announcement.broker.size();
}

Buffer PushWriter::finish(std::optional<Ending> ended) {
  Writer writer(buffer_);
  std::uint32_t fields = has_group() ? 2 : 1;
  const auto start_field = [&](std::string_view name) -> Writer& {
    ++fields;
    return writer.put(name);
  };
  if (!revoked_.empty()) start_field("revoked").put(revoked_);
  for (std::size_t state = 0; state < results_.size(); ++state) {
    if (!results_[state].empty()) start_field(names<ResultState>[state]).put(results_[state]);
  }
  if (!announcements_.empty()) write_announcements(start_field("brokers"), announcements_);
  if (roster_) write_roster(start_field("roster"), *roster_);
  if (ended) start_field("ended").put(name_of(*ended));
  writer.set_length(map_at_, fields);
  return std::move(buffer_);
}

}  // namespace jobstream::codec
