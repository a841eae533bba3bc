#include "sidecar/server/history.hpp"

#include <algorithm>

#include "codec/msgpack/json.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::server {
namespace {

std::uint32_t saturate(std::uint64_t count) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(count, UINT32_MAX));
}

/// A counter that has gone back was made anew since the last sample.
std::uint32_t take_increase(std::uint64_t& last_total, std::uint64_t total) {
  const std::uint64_t before = std::exchange(last_total, total);
  return saturate(total >= before ? total - before : total);
}

}  // namespace

void History::Series::record(std::size_t slot, const core::TypeCounters& counters, std::size_t waiting_now) {
  completed[slot] = take_increase(completed_total, counters.completed);
  failed[slot] = take_increase(failed_total, counters.failed);
  waiting[slot] = saturate(waiting_now);
}

void History::sample_if_due(const core::Namespaces& namespaces, Instant now) {
  if (now < sampled_at_ + period) return;
  const std::size_t slot = sample_count_++ % max_samples;
  const auto elapsed = std::chrono::round<Millis>(now - std::exchange(sampled_at_, now));
  periods_ms_[slot] = saturate(static_cast<std::uint64_t>(elapsed.count()));
  std::erase_if(namespaces_, [&](const auto& entry) { return !namespaces.contains(entry.first); });
  for (const auto& [name, space] : namespaces) sample(space, slot, namespaces_[name]);
}

void History::sample(const core::Namespace& space, std::size_t slot, SeriesByType& types) {
  std::erase_if(types, [&](const auto& entry) {
    return entry.first == core::other_types_label ? !space.other_types_counters
                                                  : !space.type_series.contains(entry.first);
  });
  for (const auto& [label, series] : space.type_series) {
    const core::JobType* type = core::find_in(space.types, label);
    types[series->label].record(slot, series->counters, type != nullptr ? type->waiting : 0);
  }
  if (!space.other_types_counters) return;
  std::size_t waiting = 0;
  for (const auto& [name, type] : space.types) waiting += type->series == nullptr ? type->waiting : 0;
  types[std::string(core::other_types_label)].record(slot, *space.other_types_counters, waiting);
}

std::vector<std::uint32_t> History::oldest_first(const Ring& ring) const {
  std::vector<std::uint32_t> values(std::min(sample_count_, max_samples));
  for (std::size_t index = 0; index < values.size(); ++index)
    values[index] = ring[(sample_count_ - values.size() + index) % max_samples];
  return values;
}

std::string History::to_json() const {
  codec::Buffer msgpack;
  codec::Writer writer(msgpack);
  writer.map(2).field("periods_ms", oldest_first(periods_ms_)).put("namespaces").array(namespaces_.size());
  for (const auto& [name, types] : namespaces_) {
    const std::size_t types_at = writer.map(2).field("name", name).put("job_types").open_array();
    std::uint32_t written = 0;
    for (const auto& [job_type, series] : types) {
      if (series.is_blank()) continue;
      writer.map(4).field("job_type", job_type).field("completed", oldest_first(series.completed));
      writer.field("failed", oldest_first(series.failed)).field("waiting", oldest_first(series.waiting));
      writer.set_length(types_at, ++written);
    }
  }
  return codec::msgpack_to_json(msgpack.view());
}

}  // namespace jobstream::server
