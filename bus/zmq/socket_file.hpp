#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>

#include "bus/zmq/descriptor.hpp"

namespace jobstream::bus {

/// Returns 0 if something listens at the path, even with its queue of connections full, and otherwise the error.
int probe_unix_socket(const std::filesystem::path& path);

/// The file of a listening Unix socket. libzmq would delete whatever is at the path, be it a live socket or someone's
/// file, so it is given a socket that listens already.
class SocketFile {
 public:
  explicit SocketFile(std::filesystem::path path) : path_(std::move(path)) {}
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  /// Removes the file, unless another has taken its place. The socket must still be open.
  ~SocketFile();

  /// Makes the file, in place of none or of a socket that nothing listens on, or throws std::runtime_error. A later
  /// call also restores the folder.
  Descriptor listen(int backlog);
  /// Whether the path still leads to the latest socket.
  [[nodiscard]] bool is_in_place() const;

 private:
  [[nodiscard]] std::filesystem::path folder() const { return path_.has_parent_path() ? path_.parent_path() : "."; }

  std::filesystem::path path_;
  std::filesystem::perms folder_mode_{};
  /// An open socket keeps its inode's number from being used again.
  std::optional<std::pair<dev_t, ino_t>> identity_;
};

}  // namespace jobstream::bus
