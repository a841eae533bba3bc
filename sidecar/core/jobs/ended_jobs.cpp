#include "sidecar/core/jobs/ended_jobs.hpp"

#include <numeric>

namespace jobstream::core {
namespace {

constexpr std::size_t block_bytes = 64 * kibibyte;
constexpr std::size_t blocks_per_log = 32;

/// The texts that follow an entry, in this order.
auto texts_of(auto& job) {
  return std::array{&job.key.text, &job.broker, &job.job_type, &job.tenant, &job.detail, &job.gateway};
}

struct EndedEntry {
  [[nodiscard]] std::size_t size_bytes() const {
    return std::accumulate(text_bytes.begin(), text_bytes.end(), sizeof(EndedEntry));
  }

  std::uint64_t number;
  std::uint64_t space;
  std::uint64_t key_number;
  std::uint64_t ended_at_unix_ms;
  Millis::rep waited_ms;
  Millis::rep ran_ms;
  std::uint32_t attempt;
  codec::EventKind event;
  std::array<std::uint8_t, 6> text_bytes;
};

codec::EndedJobView view_of(const EndedEntry& entry, const char* text) {
  codec::EndedJobView job{.key = {entry.key_number},
                          .attempt = entry.attempt,
                          .event = entry.event,
                          .ended_at_unix_ms = entry.ended_at_unix_ms,
                          .times = {Millis(entry.waited_ms), Millis(entry.ran_ms)}};
  const auto texts = texts_of(job);
  for (std::size_t index = 0; index < texts.size(); text += entry.text_bytes[index++])
    *texts[index] = {text, entry.text_bytes[index]};
  return job;
}

}  // namespace

void EndedJobs::add(const Namespace& space, const codec::EndedJobView& job) {
  const auto texts = texts_of(job);
  EndedEntry entry{++added_,
                   space.serial,
                   job.key.number,
                   job.ended_at_unix_ms,
                   job.times.waited.count(),
                   job.times.ran.count(),
                   job.attempt,
                   job.event,
                   {}};
  for (std::size_t index = 0; index < texts.size(); ++index)
    entry.text_bytes[index] = static_cast<std::uint8_t>(texts[index]->size());
  codec::Buffer& block =
      block_with_room(job.event == codec::EventKind::completed ? completed_ : others_, entry.size_bytes());
  block.write(reinterpret_cast<const char*>(&entry), sizeof entry);
  for (const std::string_view* text : texts) block.append(*text);
}

codec::Buffer& EndedJobs::block_with_room(Log& log, std::size_t more_bytes) {
  if (!log.empty() && log.back().size() + more_bytes <= block_bytes) return log.back();
  codec::Buffer block;
  if (log.size() == blocks_per_log) {
    block = std::move(log.front());
    log.pop_front();
  }
  block.resize(0);
  block.make_room(block_bytes);
  return log.emplace_back(std::move(block));
}

std::vector<codec::EndedJobView> EndedJobs::find(const Namespace& space, codec::KeyView key) const {
  std::map<std::string_view, std::pair<std::uint64_t, codec::EndedJobView>> latest_by_broker;
  const auto search = [&](const codec::Buffer& block) {
    EndedEntry entry{};
    for (std::size_t at = 0; at < block.size(); at += entry.size_bytes()) {
      std::memcpy(&entry, block.data() + at, sizeof entry);
      if (entry.space != space.serial || entry.key_number != key.number) continue;
      const codec::EndedJobView job = view_of(entry, block.data() + at + sizeof entry);
      if (job.key == key && latest_by_broker[job.broker].first < entry.number)
        latest_by_broker[job.broker] = {entry.number, job};
    }
  };
  std::ranges::for_each(completed_, search);
  std::ranges::for_each(others_, search);

  std::vector<codec::EndedJobView> jobs;
  jobs.reserve(latest_by_broker.size());
  for (const auto& [broker, latest] : latest_by_broker) jobs.push_back(latest.second);
  return jobs;
}

}  // namespace jobstream::core
