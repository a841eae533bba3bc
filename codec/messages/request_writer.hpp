// Writes requests, for the clients.
#pragma once

#include "codec/messages/requests.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {

/// A request's map without its `id` and `session`, which only the moment of sending decides.
class RequestDraft {
 public:
  explicit RequestDraft(Op op, std::size_t expected_bytes = 0);

  template <class T>
  RequestDraft& field(std::string_view name, const T& value) {
    start_field(name).put(value);
    return *this;
  }
  /// The caller writes the value.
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

  /// More than a request takes beside its items.
  static constexpr std::size_t overhead_bytes = 192;

 private:
  Buffer buffer_;
  std::uint32_t fields_ = 0;
  std::uint32_t items_ = 0;
  std::size_t map_at_ = 0;
  std::size_t last_item_at_ = 0;
  std::optional<std::size_t> list_at_;
};

RequestDraft draft_hello(const Hello& hello);
RequestDraft draft_add_worker(const Registration& registration, std::uint32_t capacity);

void write_properties(Writer& writer, const Properties& properties);
void write_offered_job(Buffer& out, const OfferedJob& job);
void write_claim(Buffer& out, const Claim& claim);
/// `op` is complete, fail, release or extend.
void write_report(Buffer& out, Op op, const Report& report);

}  // namespace jobstream::codec
