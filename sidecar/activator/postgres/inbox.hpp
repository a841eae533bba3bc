#pragma once

#include <mutex>
#include <vector>

#include "bus/zmq/descriptor.hpp"

namespace jobstream::postgres {

/// Hands items to one thread, which can wait for them together with other descriptors.
template <class Item>
class Inbox {
 public:
  void push(Item item) {
    const std::scoped_lock lock(mutex_);
    if (items_.empty()) arrived.signal();
    items_.push_back(std::move(item));
  }

  std::vector<Item> take() {
    const std::scoped_lock lock(mutex_);
    arrived.clear();
    return std::exchange(items_, {});
  }

  bus::Wakeup arrived;

 private:
  std::mutex mutex_;
  std::vector<Item> items_;
};

}  // namespace jobstream::postgres
