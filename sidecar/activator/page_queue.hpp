// Queues of records that share one temporary file.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/units.hpp"

namespace jobstream::activator {

/// Keeps pages in an unnamed file, or in memory if that cannot be written. The space of a page that has been taken is
/// used again, so the file is only as large as the most that it has held.
class PageStore {
 public:
  static constexpr std::size_t page_bytes = 16 * kibibyte;
  /// Its place in the file, or its bytes.
  using Page = std::variant<off_t, std::string>;

  Page put(std::string_view bytes);
  /// Throws std::system_error if the file cannot be read.
  std::string take(Page page);

  [[nodiscard]] std::size_t file_bytes() const { return pages_in_file_ * page_bytes; }
  [[nodiscard]] std::size_t memory_bytes() const { return pages_in_memory_ * page_bytes; }

 private:
  bus::Descriptor file_;
  std::vector<off_t> free_offsets_;
  std::size_t pages_in_file_ = 0;
  std::size_t pages_in_memory_ = 0;
};

/// First in, first out. It keeps a page at each end, and leaves those between them to the store.
class PageQueue {
 public:
  explicit PageQueue(PageStore& store) : store_(store) {}

  void push(std::string_view record);
  /// It must not be empty.
  std::string pop();
  [[nodiscard]] bool empty() const { return read_bytes_ == head_.size() && middle_.empty() && tail_.empty(); }

 private:
  void write(std::string_view bytes);
  void read(std::span<char> bytes);

  PageStore& store_;
  std::string head_;
  /// Of the head.
  std::size_t read_bytes_ = 0;
  std::deque<PageStore::Page> middle_;
  std::string tail_;
};

}  // namespace jobstream::activator
