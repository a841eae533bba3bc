#include "bus/zmq/socket_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <thread>

namespace jobstream::bus {
namespace {

namespace fs = std::filesystem;

std::optional<std::pair<dev_t, ino_t>> identity_of(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

/// Sidecars take turns to look at a path and change it. The lock is on the folder, so that it leaves no file behind.
/// A turn is over in a moment, so a lock that lasts is some other program's, and is ignored.
Descriptor lock_folder(const fs::path& folder) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (int tries = 500; tries > 0 && flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; --tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return lock;
}

int open_unix_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }

sockaddr_un address_of(const fs::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.native().copy(static_cast<char*>(address.sun_path), sizeof address.sun_path - 1);
  return address;
}

void require_unused(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) throw std::runtime_error("a file that is not a socket is in the way");
  const int error = probe_unix_socket(path);
  if (error == ECONNREFUSED || error == ENOENT) return;
  throw std::system_error(error == 0 ? EADDRINUSE : error, std::generic_category());
}

}  // namespace

int probe_unix_socket(const fs::path& path) {
  const Descriptor probe(open_unix_socket());
  if (probe.get() < 0) return errno;
  const sockaddr_un address = address_of(path);
  const int result = connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  return result == 0 || errno == EAGAIN ? 0 : errno;
}

SocketFile::~SocketFile() {
  // No sidecar replaces a socket that is listening, so this needs no lock.
  if (is_in_place()) unlink(path_.c_str());
}

Descriptor SocketFile::listen(int backlog) {
  if (identity_ && fs::create_directories(folder())) fs::permissions(folder(), folder_mode_);
  const Descriptor lock = lock_folder(folder());
  require_unused(path_);
  unlink(path_.c_str());

  Descriptor listener = Descriptor::checked(open_unix_socket(), "socket");
  const sockaddr_un address = address_of(path_);
  // The mode is all that guards the socket, so it must be right from the first moment.
  const mode_t usual_mask = umask(0117);
  const int result = bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  umask(usual_mask);
  if (result != 0 || ::listen(listener.get(), backlog) != 0) throw std::system_error(errno, std::generic_category());
  identity_ = identity_of(path_);
  folder_mode_ = fs::status(folder()).permissions();
  return listener;
}

bool SocketFile::is_in_place() const { return identity_ && identity_ == identity_of(path_); }

}  // namespace jobstream::bus
