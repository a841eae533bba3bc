#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bus/zmq/descriptor.hpp"
#include "sidecar/runner/command/family.hpp"

namespace jobstream::runner {

std::vector<std::string> current_environment();
/// A number for one more of a child's descriptors, which hides none that this process was given to pass on.
int choose_progress_fd();

/// A child with pipes for its three streams and its progress. It runs in a process group of its own, so that a
/// terminal's Ctrl-C reaches only us, and without a terminal, on which it could hang. It is killed if the thread that
/// started it ends.
class Process {
 public:
  /// Throws std::system_error if the program cannot be started, or std::length_error if its environment is too large.
  Process(const std::string& path, const std::vector<std::string>& arguments,
          const std::vector<std::string>& environment, int progress_fd);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills its family if the child is still there.
  ~Process();

  /// Signals the child and all its descendants.
  void signal(int signal) const;
  [[nodiscard]] bool has_exited() const;
  /// Whether the child and all its descendants have exited.
  bool has_family_ended();
  /// Returns the status as waitpid() gives it.
  int wait();
  /// Closes `input`, and opens exit_fd() in its place, so that a child never takes a descriptor for both.
  void close_input();
  /// Readable once the child has exited. It is -1 before close_input(), and where the kernel has no such descriptors.
  [[nodiscard]] int exit_fd() const { return exit_fd_.get(); }

  bus::Descriptor input;
  bus::Descriptor output;
  bus::Descriptor errors;
  bus::Descriptor progress;
  /// For whoever waits for the child. It is made first, so that a lack of descriptors cannot cut a command short.
  bus::Wakeup wakeup;

 private:
  Family family_;
  /// Found by the last search, and not yet seen to end.
  std::vector<pid_t> survivors_;
  pid_t pid_ = -1;
  bus::Descriptor exit_fd_;
  std::optional<int> status_;
};

}  // namespace jobstream::runner
