#pragma once

#include <algorithm>
#include <boost/circular_buffer.hpp>

namespace jobstream {

/// A ring that grows, for queues that every job passes through. Unlike a std::deque, it allocates nothing once it is
/// large enough.
template <class Item>
class Fifo : public boost::circular_buffer<Item> {
 public:
  void push_back(Item item) {
    if (this->full()) [[unlikely]]
      grow();
    boost::circular_buffer<Item>::push_back(std::move(item));
  }

  Item take_front() {
    Item item = std::move(this->front());
    this->pop_front();
    return item;
  }

 private:
  [[gnu::noinline]] void grow() { this->set_capacity(std::max<std::size_t>(2 * this->capacity(), 16)); }
};

}  // namespace jobstream
