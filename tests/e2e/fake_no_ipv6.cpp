// Preloaded into a sidecar, it stands in for a kernel that was built or booted without IPv6.
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

extern "C" int socket(int domain, int type, int protocol) noexcept {
  if (domain != AF_INET6) return static_cast<int>(syscall(SYS_socket, domain, type, protocol));
  errno = EAFNOSUPPORT;
  return -1;
}
