#include "sidecar/runner/job_runner.hpp"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <array>

#include "codec/base/text.hpp"
#include "codec/base/units.hpp"
#include "sidecar/runner/process.hpp"

namespace jobstream::runner {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t max_output_bytes = 64 * mebibyte;
constexpr std::size_t error_tail_bytes = 2 * kibibyte;
constexpr std::size_t max_environment_value_bytes = 100 * kibibyte;  // Linux refuses to start a program at 128 KiB
constexpr Millis kill_delay = 2s;
constexpr std::array job_environment_prefixes{"JOBSTREAM_KEY=",    "JOBSTREAM_ATTEMPT=", "JOBSTREAM_JOB_TYPE=",
                                              "JOBSTREAM_TENANT=", "JOBSTREAM_BROKER=",  "JOBSTREAM_HEADER"};

/// What one start of the program gave.
struct Execution {
  int status = 0;
  std::string output;
  std::string errors;
  bool stopped = false;
};

/// Reads what the pipe has now, up to a bound, and closes it at its end. Returns whether there may be more.
bool read_some(bus::Descriptor& pipe, std::string& into) {
  std::array<char, 64 * kibibyte> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init): read() fills it
  const ssize_t count = pipe.get() < 0 ? -1 : read(pipe.get(), piece.data(), piece.size());
  if (count > 0) into.append(piece.data(), static_cast<std::size_t>(count));
  if (count == 0) pipe.reset();
  return count > 0;
}

void write_some(bus::Descriptor& pipe, std::string_view& rest) {
  if (pipe.get() < 0) return;
  const ssize_t count = write(pipe.get(), rest.data(), rest.size());
  if (count > 0) rest.remove_prefix(static_cast<std::size_t>(count));
  // A program is free to ignore its input.
  if (rest.empty() || (count < 0 && errno != EAGAIN)) pipe.reset();
}

/// Feeds and reads the program until it exits. What it leaves running in the background is not waited for.
Execution supervise(Process& process, std::string_view input, const std::stop_token& stop) {
  const bus::Wakeup wakeup;
  const std::stop_callback on_stop(stop, [&wakeup] { wakeup.signal(); });
  for (const auto* pipe : {&process.input, &process.output, &process.errors}) fcntl(pipe->get(), F_SETFL, O_NONBLOCK);

  Execution execution;
  Instant kill_at = never;
  for (bool exited = false; !exited;) {
    std::array entries{pollfd{process.input.get(), POLLOUT, 0}, bus::readable(process.output.get()),
                       bus::readable(process.errors.get()), bus::readable(process.exit_fd()),
                       bus::readable(execution.stopped ? -1 : wakeup.fd())};
    bus::poll_for(entries, execution.stopped || process.exit_fd() < 0 ? 20ms : 1h);
    exited = process.has_exited();
    write_some(process.input, input);
    // A pipe holds 1 MiB at most, so after the exit 16 reads get all that the program wrote. Reading to the pipe's end
    // could take for ever, since a background child may keep writing.
    for (int left = exited ? 16 : 1; left > 0 && read_some(process.output, execution.output);) --left;
    for (int left = exited ? 16 : 1; left > 0 && read_some(process.errors, execution.errors);) --left;
    execution.errors.erase(0, execution.errors.size() - std::min(execution.errors.size(), error_tail_bytes));
    if (execution.output.size() > max_output_bytes) throw std::runtime_error("the command wrote over 64 MiB to stdout");

    if (stop.stop_requested() && !std::exchange(execution.stopped, true)) {
      process.signal(SIGTERM);
      kill_at = Clock::now() + kill_delay;
    }
    if (execution.stopped && (exited || Clock::now() >= kill_at)) process.signal(SIGKILL);
  }
  execution.status = process.wait();
  return execution;
}

Variables result_of(const std::string& output) {
  if (output.empty()) return {};
  try {
    return Variables::from_json(output);
  } catch (const ValueError&) {
    return codec::is_utf8(output) ? Variables().set("stdout", output) : Variables().set_binary("stdout", output);
  }
}

Failure failure_of(const Execution& execution) {
  const bool signalled = WIFSIGNALED(execution.status);
  const std::string number = std::to_string(signalled ? WTERMSIG(execution.status) : WEXITSTATUS(execution.status));
  std::string error(absl::StripTrailingAsciiWhitespace(execution.errors));
  if (error.empty())
    error = (signalled ? "the command was killed by signal " : "the command exited with status ") + number;
  return {.error = error, .code = (signalled ? "signal_" : "exit_") + number};
}

std::string environment_name_of(std::string_view header) {
  std::string name = "JOBSTREAM_HEADER_";
  for (const char c : header) name += absl::ascii_isalnum(static_cast<unsigned char>(c)) ? c : '_';
  return absl::AsciiStrToUpper(name);
}

}  // namespace

JobRunner::JobRunner(std::vector<std::string> command, Log log)
    : command_(std::move(command)),
      path_(find_program(command_.front())),
      inherited_environment_(current_environment()),
      log_(std::move(log)) {
  std::erase_if(inherited_environment_, [](const std::string& entry) {
    return std::ranges::any_of(job_environment_prefixes, [&](const char* prefix) { return entry.starts_with(prefix); });
  });
}

std::vector<std::string> JobRunner::environment_for(const Job& job) const {
  std::vector<std::string> entries = inherited_environment_;
  const auto add = [&entries](const std::string& name, std::string_view value) {
    if (value.size() > max_environment_value_bytes)
      throw std::runtime_error(name + " would be over 100 KiB; put large data in variables");
    entries.push_back(name + '=' +
                      (value.find('\0') == std::string_view::npos ? std::string(value) : codec::printable(value)));
  };
  add("JOBSTREAM_KEY", job.key().to_string());
  add("JOBSTREAM_ATTEMPT", std::to_string(job.attempt()));
  add("JOBSTREAM_JOB_TYPE", job.job_type());
  add("JOBSTREAM_TENANT", job.tenant());
  add("JOBSTREAM_BROKER", job.broker());
  add("JOBSTREAM_HEADERS", job.headers().to_json());
  for (const auto& [name, value] : job.headers().entries()) {
    add(environment_name_of(name), value.kind() == Value::Kind::string ? value.as<std::string>() : value.to_json());
  }
  return entries;
}

void JobRunner::operator()(Job job) const {
  const std::string name = "job " + job.key().to_string();
  const std::stop_token stop = job.stop_token();
  Failure failure;
  try {
    Process process(path_, command_, environment_for(job));
    const Execution execution = supervise(process, job.variables().to_json() + '\n', stop);
    if (execution.stopped) {
      log_(name + " is no longer this worker's, and its command was stopped");
      job.release();
      return;
    }
    if (execution.status == 0) {
      job.complete(result_of(execution.output));
      return;
    }
    failure = failure_of(execution);
  } catch (const std::runtime_error& error) {
    failure = {.error = error.what(), .code = "cannot_run"};
  }
  log_(name + " failed (" + failure.code + "): " + failure.error);
  job.fail(std::move(failure));
}

}  // namespace jobstream::runner
