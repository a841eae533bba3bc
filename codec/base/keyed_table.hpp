#pragma once

#include <algorithm>
#include <boost/intrusive/unordered_set.hpp>
#include <memory>
#include <vector>

#include "codec/base/key_view.hpp"

namespace jobstream {

using TableHook = boost::intrusive::unordered_set_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

/// Integer keys mostly count up, so each aligned run of 256 gets neighbouring buckets, which stay in the cache. The
/// runs themselves are scattered, so that no stride makes keys collide more than chance would.
struct KeyHash {
  std::size_t operator()(codec::KeyView key) const {
    if (!key.text.empty()) return std::hash<std::string_view>()(key.text);
    // These are the multipliers of SplitMix64.
    std::uint64_t bits = (key.number >> 8U) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 32U)) * 0x94d049bb133111eb;
    return (bits ^ (bits >> 32U)) + key.number % 256;
  }
};

/// Owns records that derive from TableHook, and finds them by their key().
template <class Record, class Deleter = std::default_delete<Record>>
class KeyedTable {
 public:
  using Owned = std::unique_ptr<Record, Deleter>;

  KeyedTable() = default;
  KeyedTable(const KeyedTable&) = delete;
  KeyedTable& operator=(const KeyedTable&) = delete;
  ~KeyedTable() { table_.clear_and_dispose(Deleter()); }

  [[nodiscard]] Record* find(codec::KeyView key) const {
    const auto found = table_.find(key);
    return found == table_.end() ? nullptr : &*found.unconst();
  }

  /// The key must be new.
  Record& insert(Owned record) {
    if (table_.size() >= buckets_.size()) grow();
    return *table_.insert(*record.release()).first;
  }

  Owned extract(Record& record) {
    table_.erase(table_.iterator_to(record));
    return Owned(&record);
  }

  /// A copy of the pointers, so the caller may change the table while it goes through them.
  template <class Projection>
  [[nodiscard]] std::vector<Record*> sorted_by(Projection projection) const {
    std::vector<Record*> records;
    records.reserve(size());
    for (auto each = begin(); each != end(); ++each) records.push_back(&*each.unconst());
    std::ranges::sort(records, {}, projection);
    return records;
  }

  [[nodiscard]] std::size_t size() const { return table_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] auto begin() const { return table_.begin(); }
  [[nodiscard]] auto end() const { return table_.end(); }

 private:
  struct KeyOf {
    using type = codec::KeyView;
    type operator()(const Record& record) const { return record.key(); }
  };

  using Table =
      boost::intrusive::unordered_set<Record, boost::intrusive::key_of_value<KeyOf>, boost::intrusive::hash<KeyHash>,
                                      boost::intrusive::power_2_buckets<true>>;
  using Buckets = std::vector<typename Table::bucket_type>;

  [[gnu::noinline]] void grow() {
    Buckets more(2 * buckets_.size());
    table_.rehash({more.data(), more.size()});
    buckets_.swap(more);
  }

  Buckets buckets_ = Buckets(8);
  Table table_{{buckets_.data(), buckets_.size()}};
};

}  // namespace jobstream
