#include "sidecar/cli/startup.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "sidecar/cli/terminal.hpp"
#include "sidecar/runner/resources.hpp"

namespace jobstream::cli {
namespace {

/// A closed stream's number would go to the next socket, which would then get our output. Writing still fails.
void occupy_closed_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

[[noreturn]] void serve_as_init(pid_t child, const sigset_t& signals) {
  while (true) {
    if (const int signal = sigwaitinfo(&signals, nullptr); signal > 0 && signal != SIGCHLD) kill(child, signal);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) std::_Exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }
  }
}

/// PID 1 ignores every signal that it has no handler for, and inherits every orphan in its container.
void leave_pid_1_to_init() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT}) sigaddset(&signals, signal);
  sigset_t inherited;
  pthread_sigmask(SIG_BLOCK, &signals, &inherited);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child > 0) serve_as_init(child, signals);
  pthread_sigmask(SIG_SETMASK, &inherited, nullptr);
}

}  // namespace

void prepare_process() {
  occupy_closed_streams();
  // A parent may have left it ignored, and then no child's exit status could be read.
  std::signal(SIGCHLD, SIG_DFL);
  if (getpid() == 1) leave_pid_1_to_init();
  runner::raise_descriptor_limit();
  // This starts the thread that writes remarks, which could fail later, just when there is something to say.
  flush_remarks();
}

}  // namespace jobstream::cli
