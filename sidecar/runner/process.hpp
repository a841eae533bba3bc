#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bus/zmq/descriptor.hpp"

namespace jobstream::runner {

std::vector<std::string> current_environment();
/// The path of a program, found as a shell would. Throws std::invalid_argument.
std::string find_program(const std::string& name);

/// A child with pipes for its three streams. It runs in a process group of its own, so that a terminal's Ctrl-C reaches
/// only us, and is killed if the thread that started it ends.
class Process {
 public:
  /// Throws std::system_error if the program cannot be started.
  Process(const std::string& path, const std::vector<std::string>& arguments,
          const std::vector<std::string>& environment);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills the group if the child is still there.
  ~Process();

  /// Signals the whole group.
  void signal(int signal) const;
  [[nodiscard]] bool has_exited() const;
  /// Returns the status as waitpid() gives it.
  int wait();
  /// Readable once the child has exited, or -1 where the kernel has no such descriptors.
  [[nodiscard]] int exit_fd() const { return exit_fd_.get(); }

  bus::Descriptor input;
  bus::Descriptor output;
  bus::Descriptor errors;

 private:
  pid_t pid_ = -1;
  bus::Descriptor exit_fd_;
  std::optional<int> status_;
};

}  // namespace jobstream::runner
