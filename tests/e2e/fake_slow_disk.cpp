// Preloaded into a command, it stands in for a disk that takes two seconds for each write to stderr.
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

extern "C" ssize_t write(int fd, const void* bytes, size_t count) {
  if (fd == STDERR_FILENO) std::this_thread::sleep_for(std::chrono::seconds(2));
  return syscall(SYS_write, fd, bytes, count);
}
