#pragma once

#include <algorithm>
#include <boost/intrusive/unordered_set.hpp>
#include <memory>
#include <vector>

#include "codec/base/key_view.hpp"

namespace jobstream {

using TableHook = boost::intrusive::unordered_set_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

/// Owns records that derive from TableHook, by their key(). Keys and lease numbers mostly come in a row, and then so do
/// their buckets, which makes this several times cheaper than a table that scatters them.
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

  /// Probably the key's record, found without loading it.
  [[nodiscard]] const Record* guess(codec::KeyView key) const {
    const std::size_t bucket = table_.bucket(key);
    return table_.begin(bucket) == table_.end(bucket) ? nullptr : &*table_.begin(bucket);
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

  /// In the order of one field.
  template <class Field>
  [[nodiscard]] std::vector<Record*> sorted_by(Field Record::*field) const {
    std::vector<Record*> records;
    records.reserve(size());
    for (auto each = begin(); each != end(); ++each) records.push_back(&*each.unconst());
    std::ranges::sort(records, {}, field);
    return records;
  }

  [[nodiscard]] std::size_t size() const { return table_.size(); }
  [[nodiscard]] auto begin() const { return table_.begin(); }
  [[nodiscard]] auto end() const { return table_.end(); }

 private:
  struct KeyOf {
    using type = codec::KeyView;
    type operator()(const Record& record) const { return record.key(); }
  };

  struct Hash {
    std::size_t operator()(codec::KeyView key) const {
      return key.text.empty() ? key.number : std::hash<std::string_view>()(key.text);
    }
  };

  using Table =
      boost::intrusive::unordered_set<Record, boost::intrusive::key_of_value<KeyOf>, boost::intrusive::hash<Hash>>;
  using Buckets = std::vector<typename Table::bucket_type>;

  [[gnu::noinline]] void grow() {
    // A prime, so that keys which differ only in their high bits spread too.
    Buckets more(Table::suggested_upper_bucket_count(buckets_.size() + 1));
    table_.rehash({more.data(), more.size()});
    buckets_.swap(more);
  }

  Buckets buckets_ = Buckets(7);
  Table table_{{buckets_.data(), buckets_.size()}};
};

}  // namespace jobstream
