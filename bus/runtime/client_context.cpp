#include "bus/runtime/client_context.hpp"

#include <mutex>
#include <thread>

#include "bus/runtime/home_process.hpp"
#include "bus/zmq/poller.hpp"
#include "bus/zmq/spare_descriptors.hpp"

namespace jobstream::bus {
namespace {

struct SharedContexts {
  HomeProcess home;
  std::mutex mutex;
  std::vector<std::weak_ptr<zmq::context_t>> contexts{std::max(std::thread::hardware_concurrency(), 1U)};
};

/// A forked child starts its own, since it has none of its parent's threads, and the mutex may be held for good.
SharedContexts& contexts_of_this_process() {
  static std::atomic<SharedContexts*> latest = nullptr;
  for (SharedContexts* known = latest;;) {
    if (known != nullptr && known->home.is_current()) return *known;
    auto made = std::make_unique<SharedContexts>();
    if (latest.compare_exchange_strong(known, made.get())) return *made.release();
  }
}

std::shared_ptr<zmq::context_t> start_context() {
  // This is libzmq's own limit. A gateway takes up to a dozen sockets for a sidecar while a session is being replaced.
  constexpr int max_sockets = 65'535;
  auto context = std::make_shared<zmq::context_t>(1, max_sockets);
  // A context starts with its first socket.
  zmq::socket_t(*context, zmq::socket_type::pair).close();
  return context;
}

}  // namespace

std::shared_ptr<zmq::context_t> share_client_context() {
  constexpr std::size_t context_descriptors = 5;
  // One more is for the C API's event queue.
  constexpr std::size_t needed = context_descriptors + Poller::own_descriptors + 1 + descriptors_per_connection;
  SharedContexts& shared = contexts_of_this_process();
  const std::lock_guard lock(shared.mutex);
  if (count_spare_descriptors(needed) < needed)
    throw std::system_error(EMFILE, std::generic_category(), describe_descriptor_shortage());
  auto& least_used = *std::ranges::min_element(shared.contexts, {}, &std::weak_ptr<zmq::context_t>::use_count);
  std::shared_ptr<zmq::context_t> context = least_used.lock();
  if (!context) least_used = context = start_context();
  return context;
}

}  // namespace jobstream::bus
