#include <atomic>
#include <list>
#include <unordered_map>

#include "codec/msgpack/fields.hpp"
#include "codec/msgpack/json.hpp"
#include "codec/msgpack/read_value.hpp"
#include "codec/msgpack/writer.hpp"
#include "jobstream/value.hpp"

namespace jobstream {
namespace {

using codec::Cursor;
using codec::read_value;

/// Up to this many entries, rewriting the whole map on each set() costs less than an index.
constexpr std::size_t max_small_map_entries = 16;

template <class T>
Variables& set_packed(Variables& variables, std::string_view name, const T& value) {
  codec::Buffer packed;
  codec::Writer(packed).put(value);
  return variables.set(name, Value(packed.view()));
}

void require_utf8(std::string_view name, std::string_view text) {
  if (!codec::is_utf8(text)) throw ValueError(codec::excerpt(name) + " is not UTF-8; use set_binary for bytes");
}

}  // namespace

/// Keeps the entries apart, so that set() takes constant time, and joins them when the map is next read.
class Variables::LargeMap {
 public:
  ~LargeMap() { delete joined_.load(); }

  /// Also keeps an earlier entry of this name, since a map from elsewhere may repeat one.
  void append(std::string_view name, std::string_view value) {
    const auto entry = entries_.insert(entries_.end(), {std::string(name), std::string(value)});
    by_name_.emplace(entry->name, entry);
  }

  /// The arguments may point into msgpack(), so that is cleared last.
  void set(std::string_view name, std::string_view value) {
    while (const auto earlier = by_name_.extract(name)) entries_.erase(earlier.mapped());
    append(name, value);
    delete joined_.exchange(nullptr);
  }

  /// Threads that only read a Variables may get here at once. Each then joins the entries, and the first result is
  /// kept.
  const std::string& msgpack() {
    const std::string* kept = joined_.load();
    if (kept != nullptr) return *kept;
    codec::Buffer bytes;
    codec::Writer writer(bytes);
    writer.map(entries_.size());
    for (const Entry& entry : entries_) writer.field(entry.name, codec::Packed{entry.value});
    auto joined = std::make_unique<const std::string>(bytes.view());
    return joined_.compare_exchange_strong(kept, joined.get()) ? *joined.release() : *kept;
  }

 private:
  struct Entry {
    std::string name;
    std::string value;
  };

  std::list<Entry> entries_;
  std::unordered_multimap<std::string_view, std::list<Entry>::iterator> by_name_;
  /// Owned. Null while the entries have changed since they were last joined.
  std::atomic<const std::string*> joined_ = nullptr;
};

void Variables::DeleteLargeMap::operator()(LargeMap* map) const { delete map; }

const std::string& Variables::large_map_bytes() const { return large_->msgpack(); }

Variables::Variables(Value map)
    : msgpack_(read_value(
          map.msgpack(), [](Cursor& cursor) { return codec::read_variables(cursor, "variables"); },
          codec::max_variables_depth)) {}

Variables Variables::from_json(std::string_view json) { return Variables(Value(codec::json_to_msgpack(json).view())); }

Variables& Variables::set(std::string_view name, Value value) {
  require_utf8(name, name);
  const auto checked = read_value(
      value.msgpack(), [](Cursor& cursor) { return cursor.take_value(); }, codec::max_variables_depth - 1);

  if (large_) {
    large_->set(name, checked);
    return *this;
  }

  auto others = view().entries();
  if (others.size() > max_small_map_entries) {
    decltype(large_) large(new LargeMap);
    for (const auto& [other_name, other] : others) large->append(other_name, other.msgpack());
    large->set(name, checked);
    large_ = std::move(large);
    std::string().swap(msgpack_);
    return *this;
  }

  std::erase_if(others, [&](const auto& entry) { return entry.first == name; });
  codec::Buffer rewritten;
  codec::Writer writer(rewritten);
  writer.map(others.size() + 1);
  for (const auto& [other_name, other] : others) writer.field(other_name, codec::Packed{other.msgpack()});
  writer.field(name, codec::Packed{checked});
  msgpack_ = rewritten.view();
  return *this;
}

Variables& Variables::set(std::string_view name, std::string_view utf8) {
  require_utf8(name, utf8);
  return set_packed(*this, name, utf8);
}

Variables& Variables::set_binary(std::string_view name, std::string_view bytes) {
  codec::Buffer packed;
  codec::Writer(packed).binary(bytes);
  return set(name, Value(packed.view()));
}

Variables& Variables::set(std::string_view name, double number) { return set_packed(*this, name, number); }
Variables& Variables::set_bool(std::string_view name, bool flag) { return set_packed(*this, name, flag); }
Variables& Variables::set_signed(std::string_view name, std::int64_t number) { return set_packed(*this, name, number); }
Variables& Variables::set_unsigned(std::string_view name, std::uint64_t number) {
  return set_packed(*this, name, number);
}

}  // namespace jobstream
