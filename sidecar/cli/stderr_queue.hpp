#pragma once

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "codec/base/units.hpp"

namespace jobstream::cli {

/// Returns 0 or the errno. It waits for room also if another process has made the file non-blocking.
inline int write_fully(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    if (const ssize_t count = write(fd, bytes.data(), bytes.size()); count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd room{fd, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

/// Lines on their way to stderr, and the progress line below them. A thread of its own writes them, because O_NONBLOCK
/// would also change stderr for every process that shares it. That thread may never return, so this is never destroyed.
class StderrQueue {
 public:
  using Formatter = std::function<std::string(std::string_view message)>;

  explicit StderrQueue(Formatter format_notice) : format_notice_(std::move(format_notice)) {
    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    std::thread([this] { run(); }).detach();
    pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  }
  ~StderrQueue() = delete;

  /// A full queue drops lines until half of it is written, so that a slow reader gets few gaps.
  void push(std::string_view line) {
    const std::lock_guard lock(mutex_);
    if (queued_bytes_ < capacity_bytes && unreported_drops_ == 0) return append(line);
    ++unreported_drops_;
    ++dropped_lines_;
  }

  void set_progress(std::string_view line) {
    const std::lock_guard lock(mutex_);
    progress_ = line;
    changed_.notify_all();
  }

  /// Gives the form of the line that says how many were dropped.
  void set_notice_format(Formatter format_notice) {
    const std::lock_guard lock(mutex_);
    format_notice_ = std::move(format_notice);
  }

  /// Writes to another descriptor of stderr's file, after the queued lines and above the progress line.
  int write_in_turn(int fd, std::string_view bytes) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !is_writing_ && chunks_.empty(); });
    return write_above_progress(lock, fd, bytes);
  }

  void flush(Millis timeout) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [this] { return queued_bytes_ == 0 && progress_ == shown_progress_; });
  }

  [[nodiscard]] std::uint64_t dropped_lines() {
    const std::lock_guard lock(mutex_);
    return dropped_lines_;
  }

 private:
  static constexpr std::size_t capacity_bytes = mebibyte;

  void append(std::string_view line) {
    // A pipe never mixes a write of up to PIPE_BUF bytes with another process's.
    if (chunks_.empty() || chunks_.back().size() + line.size() >= PIPE_BUF) chunks_.emplace_back();
    chunks_.back().append(line) += '\n';
    queued_bytes_ += line.size() + 1;
    changed_.notify_all();
  }

  [[noreturn]] void run() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return !is_writing_ && (!chunks_.empty() || progress_ != shown_progress_); });
      std::string chunk;
      if (!chunks_.empty()) {
        chunk = std::move(chunks_.front());
        chunks_.pop_front();
      }
      if (write_above_progress(lock, STDERR_FILENO, chunk) != 0)
        dropped_lines_ += static_cast<std::uint64_t>(std::ranges::count(chunk, '\n'));
      queued_bytes_ -= chunk.size();
      if (unreported_drops_ == 0 || queued_bytes_ > capacity_bytes / 2) continue;
      append(format_notice_("dropped " + std::to_string(std::exchange(unreported_drops_, 0)) +
                            " lines, because stderr was not read in time"));
    }
  }

  /// Erases the progress line first and draws it again afterwards. The lock is released meanwhile.
  int write_above_progress(std::unique_lock<std::mutex>& lock, int fd, std::string_view bytes) {
    const std::string_view erasure = shown_progress_.empty() ? "" : "\r\x1b[K";
    std::string progress = progress_;
    is_writing_ = true;
    lock.unlock();
    write_fully(STDERR_FILENO, erasure);
    const int error = write_fully(fd, bytes);
    write_fully(STDERR_FILENO, progress);
    lock.lock();
    is_writing_ = false;
    shown_progress_ = std::move(progress);
    changed_.notify_all();
    return error;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Formatter format_notice_;
  std::deque<std::string> chunks_;
  /// Includes the chunk that is being written.
  std::size_t queued_bytes_ = 0;
  std::uint64_t dropped_lines_ = 0;
  std::uint64_t unreported_drops_ = 0;
  std::string progress_;
  std::string shown_progress_;
  bool is_writing_ = false;
};

}  // namespace jobstream::cli
