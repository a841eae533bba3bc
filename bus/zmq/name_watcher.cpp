#include "bus/zmq/name_watcher.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

namespace jobstream::bus {
namespace {

constexpr std::chrono::seconds lookup_period{1};
constexpr std::chrono::milliseconds lookup_patience{1600};

NameAnswer ask_resolver(const Endpoint& name) {
  try {
    std::vector<Endpoint> addresses = name.look_up();
    if (!addresses.front().is_ipv6()) std::erase_if(addresses, std::mem_fn(&Endpoint::is_ipv6));
    std::ranges::sort(addresses, {}, &Endpoint::host);
    const auto is_same = [](const Endpoint& one, const Endpoint& other) { return one.host == other.host; };
    addresses.erase(std::unique(addresses.begin(), addresses.end(), is_same), addresses.end());
    return {.addresses = std::move(addresses)};
  } catch (const NoSuchName& error) {
    return {.problem = error.what()};
  } catch (const std::runtime_error& error) {
    return {.problem = error.what(), .failed = true};
  }
}

// A lookup cannot be cancelled, so the threads in this file own all that they touch and are never waited for.
std::future<NameAnswer> start_lookup(const Endpoint& name) {
  std::packaged_task<NameAnswer()> lookup([name] { return ask_resolver(name); });
  std::future<NameAnswer> answer = lookup.get_future();
  std::thread(std::move(lookup)).detach();
  return answer;
}

bool is_overdue(const std::future<NameAnswer>& answer) {
  return answer.wait_for(lookup_patience) == std::future_status::timeout;
}

NameAnswer silence_about(const Endpoint& name) {
  return {.problem = "cannot resolve " + name.host + ": the resolver does not answer", .failed = true};
}

}  // namespace

NameAnswer look_up_name(const Endpoint& name) {
  std::future<NameAnswer> answer = start_lookup(name);
  return is_overdue(answer) ? silence_about(name) : answer.get();
}

struct NameWatcher::Shared {
  void tell(const NameAnswer& answer) {
    const std::lock_guard lock(mutex);
    if (on_answer) on_answer(answer);
  }
  /// Returns false if the watcher is gone.
  bool wait_for_next_lookup() {
    std::unique_lock lock(mutex);
    return !stopped.wait_for(lock, lookup_period, [this] { return !on_answer; });
  }

  std::mutex mutex;
  std::condition_variable stopped;
  /// Empty once the watcher is gone.
  OnAnswer on_answer;
};

NameWatcher::NameWatcher(Endpoint name, OnAnswer on_answer) : shared_(std::make_shared<Shared>()) {
  shared_->on_answer = std::move(on_answer);
  std::thread([watched = std::move(name), shared = shared_] {
    do {
      std::future<NameAnswer> answer = start_lookup(watched);
      if (is_overdue(answer)) shared->tell(silence_about(watched));
      shared->tell(answer.get());
    } while (shared->wait_for_next_lookup());
  }).detach();
}

NameWatcher::~NameWatcher() {
  const std::lock_guard lock(shared_->mutex);
  shared_->on_answer = nullptr;
  shared_->stopped.notify_one();
}

}  // namespace jobstream::bus
