// The list of items in a request.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "codec/msgpack/fields.hpp"

namespace jobstream::codec {

/// How many items `look_ahead` sees at a time: about as many cache misses as a processor can have in flight.
inline constexpr std::size_t items_per_stretch = 32;

/// The whole list is checked before any item is used. Decoded items take up to 24 times their encoded size, so only
/// the first few thousand are stored. The rest are decoded again when they are visited.
template <class Item>
class List {
 public:
  using ReadItem = Item (*)(Cursor&);

  List() = default;
  List(Cursor& cursor, std::string_view field, ReadItem read_item) : read_item_(read_item) {
    const auto count = cursor.enter_array();
    if (!count) reject_field(field, "an array");
    stored_.reserve(std::min<std::size_t>(*count, max_stored_items));
    try {
      for (; size_ < *count && size_ < max_stored_items; ++size_) stored_.push_back(read_item(cursor));
      const char* rest = cursor.position();
      for (; size_ < *count; ++size_) read_item(cursor);
      rest_ = cursor.since(rest);
    } catch (const Refusal& refusal) {
      throw Refusal(refusal.code(), std::string(field) + '[' + std::to_string(size_) + "]: " + refusal.what());
    }
    cursor.leave();
  }

  [[nodiscard]] std::size_t size() const { return size_; }

  /// `look_ahead` sees each stretch of items just before they are visited.
  template <class Visit, class LookAhead>
  void for_each(Visit&& visit, LookAhead&& look_ahead) const {
    for (std::span<const Item> left = stored_; !left.empty();) {
      const auto stretch = left.first(std::min(left.size(), items_per_stretch));
      if (stretch.size() > 1) look_ahead(stretch);
      for (const Item& item : stretch) visit(item);
      left = left.subspan(stretch.size());
    }
    for (Cursor cursor(rest_, max_request_depth); !cursor.at_end();) visit(read_item_(cursor));
  }

  template <class Visit>
  void for_each(Visit&& visit) const {
    for_each(visit, [](std::span<const Item> /*stretch*/) {});
  }

 private:
  static constexpr std::size_t max_stored_items = 8192;

  std::vector<Item> stored_;
  std::string_view rest_;
  std::size_t size_ = 0;
  ReadItem read_item_ = nullptr;
};

}  // namespace jobstream::codec
