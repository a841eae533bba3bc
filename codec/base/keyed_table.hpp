#pragma once

#include <algorithm>
#include <boost/intrusive/unordered_set.hpp>
#include <memory>
#include <vector>

#include "codec/base/key_view.hpp"
#include "codec/base/prefetch.hpp"

namespace jobstream {

using TableHook = boost::intrusive::unordered_set_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

/// Owns records that derive from TableHook, and finds them by their key().
///
/// Integer keys mostly count up. With next to no hashing they never collide and their buckets are neighbours, so a
/// lookup loads no other record. Keys with an unlucky stride would share one bucket instead, so the table watches for a
/// long chain, and then switches to a real hash for good.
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

  /// The record that find() would look at first, without loading it. It is for prefetching.
  [[nodiscard]] const Record* first_in_bucket(codec::KeyView key) const { return first_at(table_.bucket(key)); }
  /// The same in two steps, for a table so large that its buckets have left the cache too.
  [[nodiscard]] std::size_t prefetch_bucket(codec::KeyView key) const {
    const std::size_t bucket = table_.bucket(key);
    prefetch(&buckets_[bucket]);
    return bucket;
  }
  [[nodiscard]] const Record* first_at(std::size_t bucket) const {
    return table_.begin(bucket) == table_.end(bucket) ? nullptr : &*table_.begin(bucket);
  }

  /// The key must be new.
  Record& insert(Owned record) {
    if (table_.size() >= buckets_.size()) grow();
    const auto inserted = table_.insert(*record.release()).first;
    if (!mode_.scatters && ++insertions_ % insertions_per_check == 0) scatter_if_chain_is_long(inserted->key());
    return *inserted;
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

  struct HashMode {
    /// There are two to this power.
    unsigned bucket_bits = 3;
    bool scatters = false;
  };

  struct Hash {
    std::size_t operator()(codec::KeyView key) const {
      if (!key.text.empty()) return std::hash<std::string_view>()(key.text);
      // Adding the higher bits spreads strides that are powers of two, as a prime number of buckets would at the cost
      // of a division.
      if (!mode->scatters) return key.number + (key.number >> mode->bucket_bits);
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(&key.number), sizeof key.number});
    }

    const HashMode* mode;
  };

  static constexpr std::size_t max_chain_length = 4;
  static constexpr std::size_t insertions_per_check = 7;

  using Table = boost::intrusive::unordered_set<Record, boost::intrusive::key_of_value<KeyOf>,
                                                boost::intrusive::hash<Hash>, boost::intrusive::power_2_buckets<true>>;
  using Buckets = std::vector<typename Table::bucket_type>;

  [[gnu::noinline]] void grow() {
    Buckets more(std::size_t{1} << ++mode_.bucket_bits);
    table_.rehash({more.data(), more.size()});
    buckets_.swap(more);
  }

  [[gnu::noinline]] void scatter_if_chain_is_long(codec::KeyView key) {
    if (table_.bucket_size(table_.bucket(key)) <= max_chain_length) return;
    mode_.scatters = true;
    table_.full_rehash();
  }

  HashMode mode_;
  std::size_t insertions_ = 0;
  Buckets buckets_ = Buckets(std::size_t{1} << mode_.bucket_bits);
  Table table_{{buckets_.data(), buckets_.size()}, Hash{&mode_}};
};

}  // namespace jobstream
