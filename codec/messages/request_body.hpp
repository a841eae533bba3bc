// What all requests share: a map with `op`, `id` and `session` beside the op's own fields.
#pragma once

#include <optional>

#include "codec/messages/list.hpp"
#include "codec/messages/protocol.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {

/// Writes a request. Its `id` and `session` are added last, since they are not known until it is sent.
class RequestDraft {
 public:
  explicit RequestDraft(Op op, std::size_t expected_bytes = 0);

  template <class T>
  RequestDraft& field(std::string_view name, const T& value) {
    start_field(name).put(value);
    return *this;
  }
  /// Writes the name. The caller must write the value.
  Writer start_field(std::string_view name);

  /// Opens the request's list, which must be its last field. Write each item to add_item().
  void start_list(std::string_view name);
  Buffer& add_item() {
    ++items_;
    last_item_at_ = buffer_.size();
    return buffer_;
  }
  [[nodiscard]] std::size_t last_item_bytes() const { return buffer_.size() - last_item_at_; }
  void drop_last_item();

  [[nodiscard]] std::size_t size_bytes() const { return buffer_.size(); }
  [[nodiscard]] std::size_t item_count() const { return items_; }
  /// `session` is empty for a hello.
  Buffer finish(std::uint64_t id, std::string_view session);

  /// An upper bound on the size of a list request without its items.
  static constexpr std::size_t overhead_bytes = 192;

 private:
  Buffer buffer_;
  std::uint32_t fields_ = 0;
  std::uint32_t items_ = 0;
  std::size_t map_at_ = 0;
  std::size_t last_item_at_ = 0;
  std::optional<std::size_t> list_at_;
};

/// Reads a request, in one pass if `op` comes first. Every method throws a Refusal at the first fault.
class RequestReader {
 public:
  explicit RequestReader(std::string_view body);

  [[nodiscard]] Op op() const { return op_; }
  /// These three are known after read_arguments() or read_list().
  [[nodiscard]] std::optional<std::uint64_t> id() const { return id_; }
  [[nodiscard]] std::optional<std::string_view> session() const { return session_; }
  [[nodiscard]] bool fold() const { return fold_; }

  /// Returns a cursor on the value of a required field that decides how the other fields are read.
  [[nodiscard]] Cursor find_field(std::string_view wanted) const;

  /// Calls `read_argument(cursor, name)` for each of the op's own fields. Those that it leaves unread are skipped.
  template <class Read>
  void read_arguments(Read&& read_argument) {
    read_fields(cursor_, "the body", [&](std::string_view name) {
      if (name == "id") {
        id_ = read_unsigned(cursor_, name);
      } else if (name == "session" && op_ != Op::hello) {
        session_ = read_string(cursor_, name);
      } else if (name == "fold") {
        // Any other value is skipped, as it is by a sidecar that does not know the field.
        fold_ = cursor_.take_bool().value_or(false);
      } else {
        read_argument(cursor_, name);
      }
    });
    if (!cursor_.at_end()) Cursor::reject("bytes follow the body's map");
    require(op_ == Op::hello || session_.has_value(), "session");
  }

  /// Reads a request whose only argument is the list in `field`.
  template <class Item>
  List<Item> read_list(std::string_view field, Item (*read_item)(Cursor&)) {
    std::optional<List<Item>> list;
    read_arguments([&](Cursor& cursor, std::string_view name) {
      if (name == field) list = List<Item>(cursor, field, read_item);
    });
    if (!list) reject_missing(field);
    return std::move(*list);
  }

 private:
  std::string_view body_;
  Cursor cursor_;
  Op op_ = Op::unknown;
  std::optional<std::uint64_t> id_;
  std::optional<std::string_view> session_;
  bool fold_ = false;
};

}  // namespace jobstream::codec
