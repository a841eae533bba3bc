#pragma once

#include <map>
#include <mutex>
#include <set>

#include "bus/zmq/descriptor.hpp"
#include "sidecar/activator/postgres/parameter.hpp"

namespace jobstream::postgres {

/// The term of each partition, by its number.
using Terms = std::map<std::int32_t, std::int64_t>;

inline Parameter numbers_of(const Terms& terms) {
  Array numbers(sql_bigint);
  for (const auto& [number, term] : terms) numbers.add(number);
  return numbers.parameter();
}

inline Parameter terms_of(const Terms& terms) {
  Array values(sql_bigint);
  for (const auto& [number, term] : terms) values.add(term);
  return values.parameter();
}

/// The partitions that a pod holds, between the thread that renews its lease and those that serve them.
class Holdings {
 public:
  void set(Terms terms) {
    const std::scoped_lock lock(mutex_);
    if (terms == held_) return;
    held_ = std::move(terms);
    std::erase_if(dropped_, [this](const auto& partition) { return !is_held(partition); });
    changed.signal();
  }
  [[nodiscard]] Terms held() const {
    const std::scoped_lock lock(mutex_);
    return held_;
  }

  /// Says that the partition cannot be served under this term any more.
  void drop(std::int32_t number, std::int64_t term) {
    const std::scoped_lock lock(mutex_);
    if (is_held({number, term})) dropped_.emplace(number, term);
  }
  [[nodiscard]] Terms dropped() const {
    const std::scoped_lock lock(mutex_);
    return dropped_;
  }

  bus::Wakeup changed;
  /// Anyone who has reason to think that the holdings should change signals it.
  bus::Wakeup renewal_wanted;

 private:
  [[nodiscard]] bool is_held(const Terms::value_type& partition) const {
    const auto found = held_.find(partition.first);
    return found != held_.end() && found->second == partition.second;
  }

  mutable std::mutex mutex_;
  Terms held_;
  Terms dropped_;
};

}  // namespace jobstream::postgres
