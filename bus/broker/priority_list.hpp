#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "codec/base/intrusive.hpp"

namespace jobstream::bus {

/// Nodes by falling `priority`, and within one priority by rising `order`. Neither may change while a node is in it.
///
/// One tree over both would cost a cache miss for each of its levels. With a list for each priority, a node mostly
/// joins at an end, and priority 0 needs no search at all.
template <class Node, SetHook Node::*hook, auto priority, auto order>
class PriorityList {
 public:
  using Level = SortedList<Node, hook, order>;

  void add(Node& node) {
    const std::int32_t level = std::invoke(priority, node);
    if (level == 0) return usual_.add(node);
    if (!others_) others_ = std::make_unique<Levels>();
    (*others_)[level].add(node);
  }

  void remove(Node& node) {
    const std::int32_t level = std::invoke(priority, node);
    if (level == 0) return usual_.remove(node);
    const auto found = others_->begin()->first == level ? others_->begin() : others_->find(level);
    found->second.remove(node);
    if (found->second.empty()) others_->erase(found);
    if (others_->empty()) others_.reset();
  }

  [[nodiscard]] bool empty() const { return !others_ && usual_.empty(); }

  /// The oldest of the most urgent, or null if it is empty.
  [[nodiscard]] Node* first() const {
    if (others_ && (others_->begin()->first > 0 || usual_.empty())) return &others_->begin()->second.front();
    return usual_.empty() ? nullptr : &usual_.front();
  }

 private:
  using Levels = std::map<std::int32_t, Level, std::greater<>>;

  /// The list does not own its nodes, so its constness is not theirs.
  mutable Level usual_;
  /// Null rather than empty, and without an empty list.
  std::unique_ptr<Levels> others_;
};

}  // namespace jobstream::bus
