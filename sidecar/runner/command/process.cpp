#include "sidecar/runner/command/process.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "codec/base/text.hpp"
#include "sidecar/runner/resources.hpp"

namespace jobstream::runner {
namespace {

using bus::Descriptor;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
    read_end = Descriptor(ends[0]);
    write_end = Descriptor(ends[1]);
  }

  Descriptor read_end;
  Descriptor write_end;
};

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& each : strings) pointers.push_back(const_cast<char*>(each.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

/// A process outside the foreground group is stopped when it reads the terminal. Without one, it gets an error instead.
void leave_terminal() {
  const Descriptor terminal(open("/dev/tty", O_RDONLY | O_NONBLOCK));
  ioctl(terminal.get(), TIOCNOTTY);
}

/// Lets the next program have `fd` as `target`. `own_fd` moves away if it has that number.
void pass_on(int fd, int target, int& own_fd) {
  if (own_fd == target) own_fd = fcntl(own_fd, F_DUPFD_CLOEXEC, 0);
  dup2(fd, target);
  fcntl(target, F_SETFD, 0);  // which dup2 leaves out if the two are equal
}

/// Runs between fork and exec, so it may only make system calls. posix_spawn has no way to set the death signal.
[[noreturn]] void exec_in_child(const char* path, char** arguments, char** environment, std::array<int, 3> streams,
                                int progress, int progress_fd, const Family& family, pid_t parent, int failure_fd) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  family.join();
  for (int target = 0; const int stream : streams) dup2(stream, target++);
  close(streams[0]);  // which leaves a descriptor free for each of the next two calls
  leave_terminal();
  pass_on(progress, progress_fd, failure_fd);
  restore_descriptor_limit();
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  if (getppid() == parent) execve(path, arguments, environment);
  const int error = errno;
  _exit(write(failure_fd, &error, sizeof error) > 0 ? 127 : 126);
}

}  // namespace

std::vector<std::string> current_environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

int choose_progress_fd() {
  // Some shells know no descriptor above 9, and scripts that need their own mostly start at 3 or at 9.
  int fd = 7;
  while (fcntl(fd, F_GETFD) == 0) ++fd;
  return fd;
}

Process::Process(const std::string& path, const std::vector<std::string>& arguments,
                 const std::vector<std::string>& environment, int progress_fd) {
  Pipe to_input;
  Pipe from_output;
  Pipe from_errors;
  Pipe from_progress;
  Pipe from_failure;
  auto argument_pointers = c_strings(arguments);
  auto environment_pointers = c_strings(environment);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ == 0) {
    exec_in_child(path.c_str(), argument_pointers.data(), environment_pointers.data(),
                  {to_input.read_end.get(), from_output.write_end.get(), from_errors.write_end.get()},
                  from_progress.write_end.get(), progress_fd, family_, parent, from_failure.write_end.get());
  }
  int error = errno;
  from_failure.write_end.reset();
  if (pid_ < 0 || read(from_failure.read_end.get(), &error, sizeof error) > 0) {
    if (pid_ > 0) wait();
    if (error == E2BIG) throw std::length_error("the environment is too large; put large data in variables");
    throw std::system_error(error, std::generic_category(), "cannot run " + codec::quote(path));
  }
  input = std::move(to_input.write_end);
  output = std::move(from_output.read_end);
  errors = std::move(from_errors.read_end);
  progress = std::move(from_progress.read_end);
}

Process::~Process() {
  signal(SIGKILL);
  wait();
}

void Process::close_input() {
  input.reset();
  exit_fd_ = Descriptor(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
}

// Once the child has been waited for, its process ID may belong to another process, which must not get the signal.
void Process::signal(int signal) const {
  if (status_) return;
  kill(-pid_, signal);
  for (const pid_t member : family_.find_members()) {
    if (getpgid(member) != pid_) kill(member, signal);
  }
}

bool Process::has_family_ended() {
  if (!has_exited()) return false;
  // A search is costly, so the next one waits until all that the last one found have ended.
  std::erase_if(survivors_, [this](pid_t pid) { return !family_.has_member(pid); });
  if (survivors_.empty()) survivors_ = family_.find_members();
  return survivors_.empty();
}

bool Process::has_exited() const {
  siginfo_t info{};
  return status_ || waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

int Process::wait() {
  for (int status = 0; !status_;) {
    if (waitpid(pid_, &status, 0) >= 0 || errno != EINTR) status_ = status;
  }
  return *status_;
}

}  // namespace jobstream::runner
