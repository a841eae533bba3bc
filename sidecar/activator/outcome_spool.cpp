#include "sidecar/activator/outcome_spool.hpp"

#include "sidecar/activator/unnamed_file.hpp"

namespace jobstream::activator {

void OutcomeSpool::push(const Outcome& outcome) {
  const std::array<std::string_view, 3> parts{outcome.variables.view().msgpack(), outcome.error, outcome.code};
  Entry entry{.outcome = {.kind = outcome.kind,
                          .key = outcome.key,
                          .retry_after = outcome.retry_after,
                          .reason = outcome.reason,
                          .run = outcome.run,
                          .waited = outcome.waited,
                          .ran = outcome.ran},
              .part_bytes = {parts[0].size(), parts[1].size(), parts[2].size()}};
  const std::lock_guard lock(mutex_);
  waiting_bytes_ += sizeof entry + entry.payload_bytes();
  if (waiting_bytes_ > budget_bytes_ && entry.payload_bytes() > sizeof entry) entry.file_offset = append_to_file(parts);
  if (!entry.file_offset) {
    entry.outcome.variables = outcome.variables;
    entry.outcome.error = outcome.error;
    entry.outcome.code = outcome.code;
  }
  entries_.push_back(std::move(entry));
  has_entry_.notify_one();
}

std::optional<Outcome> OutcomeSpool::take() {
  std::unique_lock lock(mutex_);
  has_entry_.wait(lock, [this] { return !entries_.empty() || closed_; });
  if (entries_.empty()) return std::nullopt;
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  if (entry.file_offset) {
    read_back(entry);
    if (--entries_in_file_ == 0) file_.reset();
  }
  waiting_bytes_ -= sizeof entry + entry.payload_bytes();
  if (waiting_bytes_ <= budget_bytes_) has_room_.notify_all();
  return std::move(entry.outcome);
}

void OutcomeSpool::wait_for_room() {
  std::unique_lock lock(mutex_);
  // The file gives its space back only when it is read to the end.
  has_room_.wait(lock, [this] { return waiting_bytes_ <= budget_bytes_ && entries_in_file_ == 0; });
}

void OutcomeSpool::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  has_entry_.notify_all();
}

std::optional<off_t> OutcomeSpool::append_to_file(std::span<const std::string_view> parts) {
  if (entries_in_file_ == 0) {
    file_ = open_unnamed_file();
    file_bytes_ = 0;
  }
  off_t end = file_bytes_;
  for (const std::string_view part : parts) {
    if (pwrite(file_.get(), part.data(), part.size(), end) != std::ssize(part)) return std::nullopt;
    end += std::ssize(part);
  }
  ++entries_in_file_;
  return std::exchange(file_bytes_, end);
}

void OutcomeSpool::read_back(Entry& entry) const {
  std::string bytes(entry.payload_bytes(), '\0');
  if (pread(file_.get(), bytes.data(), bytes.size(), entry.file_offset.value_or(0)) != std::ssize(bytes))
    throw std::system_error(errno, std::generic_category(), "cannot read a result back from its temporary file");
  const auto [variables_bytes, error_bytes, code_bytes] = entry.part_bytes;
  entry.outcome.variables = Variables(Value(std::string_view(bytes).substr(0, variables_bytes)));
  entry.outcome.error = bytes.substr(variables_bytes, error_bytes);
  entry.outcome.code = bytes.substr(variables_bytes + error_bytes, code_bytes);
}

}  // namespace jobstream::activator
