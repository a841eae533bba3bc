#include "sidecar/activator/page_queue.hpp"

#include <utility>

#include "sidecar/activator/unnamed_file.hpp"

namespace jobstream::activator {

PageStore::Page PageStore::put(std::string_view bytes) {
  if (file_.get() < 0) file_ = open_unnamed_file();
  if (free_offsets_.empty()) free_offsets_.push_back(static_cast<off_t>(file_bytes()));
  const off_t offset = free_offsets_.back();
  if (pwrite(file_.get(), bytes.data(), bytes.size(), offset) != std::ssize(bytes)) {
    ++pages_in_memory_;
    return std::string(bytes);
  }
  free_offsets_.pop_back();
  ++pages_in_file_;
  return offset;
}

std::string PageStore::take(Page page) {
  if (auto* kept = std::get_if<std::string>(&page)) {
    --pages_in_memory_;
    return std::move(*kept);
  }
  std::string bytes(page_bytes, '\0');
  if (pread(file_.get(), bytes.data(), bytes.size(), std::get<off_t>(page)) != std::ssize(bytes))
    throw std::system_error(errno, std::generic_category(), "cannot read jobs back from their temporary file");
  free_offsets_.push_back(std::get<off_t>(page));
  if (--pages_in_file_ == 0) {
    file_.reset();
    free_offsets_.clear();
  }
  return bytes;
}

void PageQueue::push(std::string_view record) {
  const std::size_t size = record.size();
  write({reinterpret_cast<const char*>(&size), sizeof size});
  write(record);
}

std::string PageQueue::pop() {
  std::size_t size = 0;
  read({reinterpret_cast<char*>(&size), sizeof size});
  std::string record(size, '\0');
  read(record);
  return record;
}

void PageQueue::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, PageStore::page_bytes - tail_.size());
    tail_ += part;
    bytes.remove_prefix(part.size());
    if (tail_.size() < PageStore::page_bytes) return;
    middle_.push_back(store_.put(tail_));
    tail_.clear();
  }
}

void PageQueue::read(std::span<char> bytes) {
  while (!bytes.empty()) {
    if (read_bytes_ == head_.size()) {
      head_ = middle_.empty() ? std::exchange(tail_, {}) : store_.take(std::move(middle_.front()));
      if (!middle_.empty()) middle_.pop_front();
      read_bytes_ = 0;
    }
    const std::size_t count = head_.copy(bytes.data(), bytes.size(), read_bytes_);
    read_bytes_ += count;
    bytes = bytes.subspan(count);
  }
}

}  // namespace jobstream::activator
