#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/units.hpp"
#include "sidecar/runner/http/libcurl.hpp"

namespace jobstream::runner {

/// Drives any number of libcurl's transfers on one thread. A turn costs only what its ready sockets do.
class TransferLoop {
 public:
  struct Finished {
    /// As add() was given it.
    void* owner = nullptr;
    CURLcode code = CURLE_OK;
  };

  TransferLoop();
  TransferLoop(const TransferLoop&) = delete;
  TransferLoop& operator=(const TransferLoop&) = delete;
  ~TransferLoop() = default;

  void add(CURL* transfer, void* owner);
  /// A finished transfer must be removed too. One that is not finished has its connection closed.
  void remove(CURL* transfer);

  /// Waits until a transfer can go on, wake() is called or it is `until`, and does what there is to do.
  void turn(Instant until);
  std::optional<Finished> take_finished();

  /// Any thread may call this one.
  void wake() const { wakeup_.signal(); }

 private:
  void watch(int fd, int what);
  void arm(int fd) const;
  void act(int fd, int events);

  bus::Descriptor epoll_;
  bus::Wakeup wakeup_;
  /// For each descriptor, the epoll events that libcurl waits for.
  std::vector<std::uint32_t> wanted_;
  Instant timer_due_at_ = never;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_;
};

}  // namespace jobstream::runner
