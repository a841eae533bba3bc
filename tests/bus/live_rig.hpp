// Real sidecars in threads of the test, for the public client libraries.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "jobstream/broker.hpp"
#include "jobstream/gateway.hpp"
#include "sidecar/server/server.hpp"

namespace jobstream::test {

using namespace std::chrono_literals;

/// Carries what a callback sees to the test's thread.
template <class T>
class Inbox {
 public:
  auto sink() {
    return [this](T item) {
      const std::lock_guard lock(mutex_);
      items_.push_back(std::move(item));
      arrived_.notify_all();
    };
  }

  T take() {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait_for(lock, 30s, [this] { return !items_.empty(); }))
      throw std::runtime_error("nothing came within 30 s");
    T item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<T> items_;
};

template <class Condition>
void until(Condition&& condition) {
  for (const auto deadline = std::chrono::steady_clock::now() + 30s; !condition(); std::this_thread::sleep_for(1ms)) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("the condition did not come true within 30 s");
  }
}

class LiveSidecar {
 public:
  explicit LiveSidecar(core::Limits limits = {}, const std::string& listen = "127.0.0.1:0")
      : server_(options(limits, listen)) {}
  LiveSidecar(const LiveSidecar&) = delete;
  LiveSidecar& operator=(const LiveSidecar&) = delete;
  ~LiveSidecar() {
    server_.drain();
    thread_.join();
  }

  [[nodiscard]] std::string endpoint() const { return server_.command_endpoint(); }

 private:
  static server::Options options(core::Limits limits, const std::string& listen) {
    limits.drain_timeout = 0s;
    const auto any_port = bus::Endpoint::parse("127.0.0.1:0");
    return {.listen = {bus::Endpoint::parse(listen)}, .push = any_port, .http = any_port, .limits = limits};
  }

  server::Server server_;
  std::thread thread_{[this] { server_.run(); }};
};

inline Connection quiet(std::string name = "") {
  return {.name = std::move(name), .on_notice = [](const Notice& /*notice*/) {}};
}

struct LiveRig {
  explicit LiveRig(const core::Limits& limits = {}) : sidecar(limits) { gateway.add_sidecar(sidecar.endpoint()); }

  LiveSidecar sidecar;
  Inbox<Outcome> outcomes;
  GatewayStreamer broker{{.endpoint = sidecar.endpoint(), .connection = quiet(), .on_outcome = outcomes.sink()}};
  Inbox<Notice> notices;
  Inbox<Job> jobs;
  Gateway gateway{{.on_notice = notices.sink()}};
};

}  // namespace jobstream::test
