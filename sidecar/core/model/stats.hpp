// Plain counters, which go with their namespace, and copies of them for the metrics.
#pragma once

#include <array>
#include <vector>

#include "codec/messages/protocol.hpp"

namespace jobstream::core {

template <class Enum>
using CountBy = std::array<std::uint64_t, codec::names<Enum>.size()>;

struct Histogram {
  static constexpr auto upper_bounds_us = std::to_array<std::int64_t>(
      {1'000, 5'000, 25'000, 100'000, 500'000, 2'500'000, 10'000'000, 60'000'000, 300'000'000, 1'800'000'000});

  void observe(Instant::duration elapsed) {
    const auto elapsed_us =
        std::max<std::int64_t>(std::chrono::duration_cast<std::chrono::microseconds>(elapsed).count(), 0);
    std::size_t bucket = 0;
    while (bucket < upper_bounds_us.size() && elapsed_us > upper_bounds_us[bucket]) ++bucket;
    ++counts[bucket];
    sum_us += static_cast<std::uint64_t>(elapsed_us);
  }

  std::array<std::uint64_t, upper_bounds_us.size() + 1> counts{};
  std::uint64_t sum_us = 0;
};

struct TypeCounters {
  std::uint64_t pushed = 0;
  std::uint64_t declined = 0;
  std::uint64_t completed = 0;
  std::uint64_t failed = 0;
  Histogram wait_time;
  Histogram run_time;
};

struct NamespaceCounters {
  CountBy<codec::Returned> returned{};
  CountBy<codec::Ending> requeued{};
  std::uint64_t stale_reports = 0;
};

inline constexpr std::size_t max_labelled_types = 1000;
inline constexpr std::string_view other_types_label = "_other";

/// The reasons to wait that someone has asked for, and that more workers would not remove.
enum class Block : std::uint8_t { paused, rate_limited, concurrency_limit, cordoned };

}  // namespace jobstream::core

template <>
inline constexpr auto jobstream::codec::names<jobstream::core::Block> =
    std::to_array<std::string_view>({"paused", "rate_limited", "concurrency_limit", "cordoned"});

namespace jobstream::core {

struct TypeSample {
  std::string label;
  TypeCounters counters;
  std::size_t waiting = 0;
  std::size_t active = 0;
  std::size_t free_slots = 0;
  std::size_t revoked_slots = 0;
  Millis oldest_waiting{};
  CountBy<Block> blocked{};
};

struct ThrottleSample {
  std::string job_type;
  bool is_paused = false;
  double per_second = 0;
};

struct NamespaceSample {
  std::string name;
  NamespaceCounters counters;
  std::size_t gateways = 0;
  std::size_t brokers = 0;
  std::size_t streams = 0;
  std::size_t workers = 0;
  std::size_t unmatched_leases = 0;
  std::size_t kept_results = 0;
  std::size_t cordoned_gateways = 0;
  std::vector<TypeSample> types{};
  /// One for each type that has a label, a pause or a rate.
  std::vector<ThrottleSample> throttles{};
};

/// A copy of every figure, which another thread may format.
struct Sample {
  std::vector<NamespaceSample> namespaces;
  std::array<CountBy<codec::Ending>, codec::names<codec::Role>.size()> sessions_ended{};
  std::size_t job_memory_bytes = 0;
  std::size_t job_memory_limit_bytes = 0;
  bool draining = false;
};

}  // namespace jobstream::core
