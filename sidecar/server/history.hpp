#pragma once

#include <array>
#include <map>

#include "sidecar/core/model/namespace.hpp"

namespace jobstream::server {

/// The last minutes of throughput and backlog, so that the status page has them as soon as it is opened. It follows the
/// job types that have series in the metrics, which bounds it.
class History {
 public:
  static constexpr std::chrono::seconds period{5};
  static constexpr std::size_t max_samples = 120;

  explicit History(Instant now) : sampled_at_(now) {}

  /// It walks no queue and no job.
  void sample_if_due(const core::Namespaces& namespaces, Instant now);
  /// Types with nothing but zeros are left out. This takes a while, so call it on a copy, away from the event loop.
  [[nodiscard]] std::string to_json() const;

 private:
  /// Sample n is at n % max_samples.
  using Ring = std::array<std::uint32_t, max_samples>;

  struct Series {
    void record(std::size_t slot, const core::TypeCounters& counters, std::size_t waiting_now);
    [[nodiscard]] bool is_blank() const { return completed == Ring{} && failed == Ring{} && waiting == Ring{}; }

    std::uint64_t completed_total = 0;
    std::uint64_t failed_total = 0;
    Ring completed{};
    Ring failed{};
    Ring waiting{};
  };
  using SeriesByType = std::map<std::string, Series>;

  static void sample(const core::Namespace& space, std::size_t slot, SeriesByType& types);
  [[nodiscard]] std::vector<std::uint32_t> oldest_first(const Ring& ring) const;

  Instant sampled_at_;
  std::size_t sample_count_ = 0;
  /// How long each sample's period really was. A stall makes one longer.
  Ring periods_ms_{};
  std::map<std::string, SeriesByType> namespaces_;
};

}  // namespace jobstream::server
