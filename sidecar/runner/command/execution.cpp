#include "sidecar/runner/command/execution.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "codec/msgpack/json.hpp"
#include "sidecar/runner/result.hpp"

namespace jobstream::runner {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Ending = Execution::Ending;

constexpr Millis kill_delay = 2s;
/// How often to look for an exit that no descriptor reports.
constexpr Millis exit_check_period = 20ms;
/// After the exit, output may still be on its way through a filter such as `tee`.
constexpr Millis result_patience = 500ms;
constexpr Millis log_patience = 50ms;
/// A command that writes this much beyond what is kept is taken to write for ever.
constexpr std::size_t max_dropped_bytes = 64 * mebibyte;
constexpr std::size_t max_line_bytes = 8 * kibibyte;
constexpr std::size_t piece_bytes = 64 * kibibyte;
constexpr std::size_t max_pipe_bytes = mebibyte;

void keep_tail(std::string& text) { text.erase(0, text.size() - std::min(text.size(), max_error_bytes)); }

bool is_whole_object(std::string_view output) {
  try {
    return starts_like_object(output) && codec::json_to_msgpack(output).size() > 0;
  } catch (const codec::JsonError&) {
    return false;
  }
}

class Supervisor {
 public:
  Supervisor(Process& process, const Supervision& supervision)
      : process_(process), supervision_(supervision), unwritten_(supervision.input) {
    for (const auto* pipe : {&process.input, &process.output, &process.errors, &process.progress})
      fcntl(pipe->get(), F_SETFL, O_NONBLOCK);
  }

  Execution run() && {
    execution_.ending = await_exit();
    if (execution_.ending != Ending::exited) end_family();
    execution_.exited_at = Clock::now();
    process_.input.reset();
    // What the command itself wrote is in the pipes by now.
    for (std::size_t left = max_pipe_bytes / piece_bytes; left > 0 && read_pipes();) --left;
    // What comes after a whole result is some background process's, and would only spoil it.
    has_result_ = process_.output.get() >= 0 && is_whole_object(execution_.output);
    execution_.status = process_.wait();
    if (execution_.ending == Ending::exited) await_end_of_output();
    if (!error_line_.empty()) supervision_.on_error_line(error_line_);
    // The last line needs no line end, unless the command may have been cut off in the middle of it.
    if (execution_.ending == Ending::exited && WIFEXITED(execution_.status)) on_progress("\n");
    return std::move(execution_);
  }

 private:
  Ending await_exit() {
    const std::stop_callback on_stop(supervision_.stop, [this] { process_.wakeup.signal(); });
    while (!process_.has_exited()) {
      const Instant now = Clock::now();
      if (supervision_.stop.stop_requested()) return Ending::stopped;
      if (now >= supervision_.deadline) return Ending::timed_out;
      if (execution_.output_bytes > max_kept_bytes() + max_dropped_bytes) return Ending::flooded;
      const Millis longest_wait = process_.exit_fd() < 0 ? exit_check_period : 1h;
      serve_pipes(std::min(supervision_.deadline, now + longest_wait), process_.exit_fd(), process_.wakeup.fd());
    }
    return Ending::exited;
  }

  void end_family() {
    process_.signal(SIGTERM);
    process_.signal(SIGCONT);  // a process that is stopped acts on no other signal
    const Instant kill_at = Clock::now() + kill_delay;
    while (!process_.has_family_ended()) {
      const Instant check_at = Clock::now() + exit_check_period;
      if (check_at > kill_at) process_.signal(SIGKILL);
      while (Clock::now() < check_at) serve_pipes(check_at);
    }
    process_.signal(SIGKILL);
  }

  /// A background process may hold the pipes for good, so the wait is short.
  void await_end_of_output() {
    while (process_.output.get() >= 0 || process_.errors.get() >= 0) {
      execution_.output_is_open = process_.output.get() >= 0 && !has_result_;
      const bool misses_outcome = execution_.output_is_open || execution_.status != 0;
      const Instant until = execution_.exited_at + (misses_outcome ? result_patience : log_patience);
      if (Clock::now() >= until) return;
      serve_pipes(until);
    }
    execution_.output_is_open = false;
  }

  void serve_pipes(Instant until, int exit_fd = -1, int wakeup_fd = -1) {
    std::array entries{pollfd{process_.input.get(), POLLOUT, 0},
                       bus::readable(process_.output.get()),
                       bus::readable(process_.errors.get()),
                       bus::readable(process_.progress.get()),
                       bus::readable(exit_fd),
                       bus::readable(wakeup_fd)};
    bus::poll_for(entries, until - Clock::now());
    if (entries[0].revents != 0) write_input();
    read_pipes();
  }

  void write_input() {
    const ssize_t count = write(process_.input.get(), unwritten_.data(), unwritten_.size());
    if (count > 0) unwritten_.remove_prefix(static_cast<std::size_t>(count));
    // A program is free to ignore its input.
    if (unwritten_.empty() || (count < 0 && errno != EAGAIN)) process_.close_input();
  }

  /// Returns whether there may be more.
  bool read_pipes() {
    const bool had_output = read_piece(process_.output, &Supervisor::on_output);
    const bool had_progress = read_piece(process_.progress, &Supervisor::on_progress);
    return read_piece(process_.errors, &Supervisor::on_errors) || had_output || had_progress;
  }

  bool read_piece(bus::Descriptor& pipe, void (Supervisor::*on_piece)(std::string_view)) {
    std::array<char, piece_bytes> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init): read() fills it
    const ssize_t count = pipe.get() < 0 ? -1 : read(pipe.get(), piece.data(), piece.size());
    if (count > 0) (this->*on_piece)({piece.data(), static_cast<std::size_t>(count)});
    if (count == 0) pipe.reset();
    return count > 0;
  }

  [[nodiscard]] std::size_t max_kept_bytes() const {
    return supervision_.max_result_bytes * (may_be_object_ ? max_json_expansion : 1);
  }

  void on_output(std::string_view piece) {
    if (has_result_) return;
    const bool was_whole = execution_.output.size() == execution_.output_bytes;
    if (was_whole && execution_.output_bytes < max_error_bytes)
      may_be_object_ = starts_like_object(execution_.output + std::string(piece));
    execution_.output_bytes += piece.size();
    if (execution_.output_bytes <= max_kept_bytes() && was_whole) {
      execution_.output += piece;
      return;
    }
    keep_tail(execution_.output);
    keep_tail(execution_.output += piece);
    execution_.output.shrink_to_fit();
  }

  void on_errors(std::string_view piece) {
    keep_tail(execution_.errors_tail += piece);
    for (const char character : piece) {
      if (character != '\n') error_line_ += character;
      if (character != '\n' && error_line_.size() < max_line_bytes) continue;
      if (error_line_.ends_with('\r')) error_line_.pop_back();
      supervision_.on_error_line(error_line_);
      error_line_.clear();
    }
  }

  void on_progress(std::string_view piece) { supervision_.on_progress(piece); }

  Process& process_;
  const Supervision& supervision_;
  Execution execution_;
  std::string_view unwritten_;
  std::string error_line_;
  bool may_be_object_ = false;
  bool has_result_ = false;
};

}  // namespace

Execution supervise(Process& process, const Supervision& supervision) { return Supervisor(process, supervision).run(); }

}  // namespace jobstream::runner
