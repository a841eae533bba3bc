#include "bus/runtime/notice_printer.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <atomic>

#include "bus/zmq/descriptor.hpp"

namespace jobstream::bus {
namespace {

/// Returns whether all was written. O_NONBLOCK on stderr itself would reach every process that shares it.
bool write_to_stderr_at_once(std::string_view text) {
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  struct stat file {};
  if (poll(&room, 1, 0) != 1 || room.revents != POLLOUT || fstat(STDERR_FILENO, &file) != 0) return false;
  if (S_ISSOCK(file.st_mode))
    return send(STDERR_FILENO, text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL) == std::ssize(text);
  // Another writer may take the room first, so a pipe or a terminal is opened anew, where that is allowed.
  const Descriptor own(S_ISREG(file.st_mode) ? -1
                                             : open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  return write(own.get() >= 0 ? own.get() : STDERR_FILENO, text.data(), text.size()) == std::ssize(text);
}

void write_trouble_to_stderr(const Notice& notice) {
  if (notice.kind == Notice::Kind::connected || notice.kind == Notice::Kind::closed) return;
  static std::atomic<std::uint64_t> unreported_drops = 0;
  const std::uint64_t drops = unreported_drops.exchange(0);
  std::string text;
  if (drops > 0) text = "jobstream: dropped " + std::to_string(drops) + " lines, because stderr was not read in time\n";
  text += "jobstream: " + notice.message + '\n';
  if (!write_to_stderr_at_once(text)) unreported_drops += drops + 1;
}

}  // namespace

std::function<void(const Notice&)> take_notice_callback(Connection& connection) {
  return connection.on_notice ? std::exchange(connection.on_notice, nullptr) : write_trouble_to_stderr;
}

}  // namespace jobstream::bus
