#pragma once

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <string_view>
#include <vector>

#include "codec/base/invariant.hpp"

namespace jobstream::postgres {

/// A job's place in its lane, as the column `sort_key` has it: the inverted priority, the time to run and the ID.
class SortKey {
 public:
  static constexpr std::size_t size_bytes = 20;

  /// The least.
  SortKey() = default;
  explicit SortKey(std::string_view bytes) {
    invariant(bytes.size() == size_bytes, "a sort key has 20 bytes");
    std::ranges::copy(bytes, bytes_.begin());
  }
  static SortKey first_with(std::int32_t priority) {
    SortKey key;
    boost::endian::store_big_s32(key.bytes_.data(), priority ^ INT32_MAX);
    return key;
  }
  static SortKey greatest() {
    SortKey key;
    key.bytes_.fill(UINT8_MAX);
    return key;
  }

  [[nodiscard]] std::string_view bytes() const { return {reinterpret_cast<const char*>(bytes_.data()), size_bytes}; }
  [[nodiscard]] std::int32_t priority() const { return boost::endian::load_big_s32(bytes_.data()) ^ INT32_MAX; }
  /// Whether `later` has the same priority, and a time within a second of this one's.
  [[nodiscard]] bool is_near(const SortKey& later) const {
    return priority() == later.priority() && later.time_us() - time_us() <= 1'000'000;
  }
  /// Not for the greatest key, which no job has.
  [[nodiscard]] SortKey successor() const {
    SortKey next = *this;
    for (auto byte = next.bytes_.rbegin(); ++*byte == 0;) ++byte;
    return next;
  }

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the generated comparison with 0 for one with a pointer
  friend auto operator<=>(const SortKey&, const SortKey&) = default;

 private:
  [[nodiscard]] std::uint64_t time_us() const { return boost::endian::load_big_u64(&bytes_[sizeof(std::int32_t)]); }

  std::array<std::uint8_t, size_bytes> bytes_{};
};

/// Both ends belong to it. The default is a whole lane.
struct Range {
  SortKey first{};
  SortKey last = SortKey::greatest();
};

/// The parts of a lane that may have jobs which were not read yet. One cursor would not do: an urgent job, or one from
/// a slow transaction, lands behind it, and going back would pass over every finished row that vacuum has not removed.
/// Covering too much costs only time, so ranges are joined if they are near, or too many.
class UnreadRanges {
 public:
  static constexpr std::size_t max_ranges = 16;

  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] const Range& front() const {
    invariant(!empty(), "only a reader with an unread range has a turn");
    return ranges_.front();
  }

  void add(Range range) {
    auto from = std::ranges::lower_bound(ranges_, range.first, {}, &Range::last);
    auto to = std::ranges::upper_bound(ranges_, range.last, {}, &Range::first);
    if (from != ranges_.begin() && std::prev(from)->last.is_near(range.first)) --from;
    if (to != ranges_.end() && range.last.is_near(to->first)) ++to;
    if (from != to) range = {std::min(range.first, from->first), std::max(range.last, std::prev(to)->last)};
    ranges_.insert(ranges_.erase(from, to), range);
    if (ranges_.size() <= max_ranges) return;
    ranges_[max_ranges - 1].last = ranges_.back().last;
    ranges_.pop_back();
  }

  /// The front range has been read to its end, or up to just before `next`.
  void pop_front() { ranges_.erase(ranges_.begin()); }
  void advance_front(SortKey next) {
    if (next > front().last) return pop_front();
    ranges_.front().first = next;
  }

 private:
  /// In order, and apart.
  std::vector<Range> ranges_;
};

}  // namespace jobstream::postgres
