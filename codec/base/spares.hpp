#pragma once

#include "codec/base/fifo.hpp"
#include "codec/base/prefetch.hpp"

namespace jobstream {

/// Finished records that wait to be reused, by owning pointer. The oldest goes first: jobs mostly finish in the order
/// that they came, so records keep being used in the order of their addresses. Newest first shuffles them, and then
/// each job costs a page-table walk.
template <class Pointer>
class Spares {
 public:
  /// Null if there is none.
  Pointer take() {
    if (records_.empty()) return nullptr;
    prefetch_queued(records_);
    return records_.take_front();
  }

  /// One that will be taken soon and is in the cache by now, so that what it points to can be prefetched. May be null.
  [[nodiscard]] const auto* upcoming() const {
    return records_.size() > prefetch_distance ? records_[prefetch_distance / 2].get() : nullptr;
  }

  /// Returns whether it was kept.
  bool give(Pointer record) {
    const bool has_room = records_.size() < max_records;
    if (has_room) records_.push_back(std::move(record));
    return has_room;
  }

 private:
  static constexpr std::size_t max_records = 8192;

  Fifo<Pointer> records_;
};

}  // namespace jobstream
