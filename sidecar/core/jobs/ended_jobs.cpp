#include "sidecar/core/jobs/ended_jobs.hpp"

#include "codec/base/prefetch.hpp"

namespace jobstream::core {
namespace {

// A block is a series of items. Each is one of these, then its numbers, and then each text after a byte with its size.
enum class LogItem : std::uint8_t { group, job };

template <class Number>
void put_raw(codec::Burst& out, Number number) {
  out.write(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_text(codec::Burst& out, std::string_view text) {
  put_raw(out, static_cast<std::uint8_t>(text.size()));
  out.append(text);
}

template <class Number>
Number take_raw(std::string_view& rest) {
  Number number;
  std::memcpy(&number, rest.data(), sizeof number);
  rest.remove_prefix(sizeof number);
  return number;
}

std::string_view take_text(std::string_view& rest) {
  const auto size_bytes = take_raw<std::uint8_t>(rest);
  const std::string_view text = rest.substr(0, size_bytes);
  rest.remove_prefix(size_bytes);
  return text;
}

}  // namespace

[[gnu::noinline]] void EndedJobs::start_group(const Names& names, std::optional<GroupId> group) {
  if (open_.size() + max_item_bytes > block_bytes) {
    full_.push_back(std::move(open_));
    open_ = {};
    if (full_.size() == max_blocks) {
      open_ = std::move(full_.front());
      open_.resize(0);
      full_.pop_front();
    }
  }
  open_.make_room(block_bytes - open_.size());
  group_ = std::move(group);
  codec::Burst out(open_, names.broker.size() + names.job_type.size() + names.tenant.size() + names.gateway.size());
  put_raw(out, LogItem::group);
  put_raw(out, names.space_serial);
  for (const std::string_view text : {names.broker, names.job_type, names.tenant, names.gateway}) put_text(out, text);
}

void EndedJobs::add(const Entry& entry, codec::KeyView key, std::string_view detail) {
  // A block has long left the cache when it is used again.
  prefetch(open_.data() + open_.size() + max_item_bytes / 4, 1);
  codec::Burst out(open_, key.text.size() + detail.size());
  put_raw(out, LogItem::job);
  put_raw(out, entry.number);
  put_raw(out, entry.ended_at_unix_ms);
  put_raw(out, entry.times.waited.count());
  put_raw(out, entry.times.ran.count());
  put_raw(out, entry.attempt);
  put_raw(out, entry.event);
  put_raw(out, key.number);
  put_text(out, key.text);
  put_text(out, detail);
}

void EndedJobs::find(std::uint64_t space_serial, codec::KeyView key, Latest& latest) const {
  codec::EndedJobView job;
  bool is_in_namespace = false;
  const auto search = [&](const codec::Buffer& block) {
    for (std::string_view rest = block.view(); !rest.empty();) {
      if (take_raw<LogItem>(rest) == LogItem::group) {
        is_in_namespace = take_raw<std::uint64_t>(rest) == space_serial;
        for (std::string_view* text : {&job.broker, &job.job_type, &job.tenant, &job.gateway}) *text = take_text(rest);
        continue;
      }
      const auto number = take_raw<std::uint64_t>(rest);
      job.ended_at_unix_ms = take_raw<std::uint64_t>(rest);
      job.times = {Millis(take_raw<Millis::rep>(rest)), Millis(take_raw<Millis::rep>(rest))};
      job.attempt = take_raw<std::uint32_t>(rest);
      job.event = take_raw<codec::EventKind>(rest);
      job.key = {take_raw<std::uint64_t>(rest), take_text(rest)};
      job.detail = take_text(rest);
      if (is_in_namespace && job.key == key && latest[job.broker].first < number) latest[job.broker] = {number, job};
    }
  };
  std::ranges::for_each(full_, search);
  search(open_);
}

}  // namespace jobstream::core
