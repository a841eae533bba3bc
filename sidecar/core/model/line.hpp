#pragma once

#include <absl/container/btree_map.h>

#include <map>
#include <memory>

#include "codec/base/intrusive.hpp"
#include "codec/messages/protocol.hpp"

namespace jobstream::core {

/// Where something stands in a line: behind all that are more urgent, and behind its equals that came before it.
template <class Order>
struct Place {
  friend bool operator<(const Place& left, const Place& right) {
    return left.priority != right.priority ? left.priority > right.priority : left.order < right.order;
  }

  codec::Priority priority = 0;
  Order order{};
};

/// Nodes in the order of their places, which are all different and do not change while they are in it. It does not own
/// them, and a node must be removed before it is destroyed.
///
/// With a million nodes, each one that an operation reads is a cache miss. So each priority has a list for the nodes
/// that come in order, as most do, and a B-tree for the others. Adding or removing a node then reads no other.
template <class Node, ListHook Node::*hook, auto place_of>
class Line {
 public:
  using Order = decltype(std::invoke(place_of, std::declval<const Node&>()).order);

  void add(Node& node) {
    const auto [priority, order] = std::invoke(place_of, node);
    if (priority != 0 && !others_) others_ = std::make_unique<Levels>();
    (priority == 0 ? usual_ : (*others_)[priority]).add(node, order);
  }

  void remove(Node& node) {
    const auto [priority, order] = std::invoke(place_of, node);
    if (priority == 0) return usual_.remove(node, order);
    const auto level = others_->begin()->first == priority ? others_->begin() : others_->find(priority);
    level->second.remove(node, order);
    if (level->second.empty()) others_->erase(level);
    if (others_->empty()) others_.reset();
  }

  [[nodiscard]] bool empty() const { return !others_ && usual_.empty(); }
  /// It must not be empty.
  [[nodiscard]] codec::Priority highest_priority() const { return starts_with_others() ? others_->begin()->first : 0; }

  /// Both are null if it is empty.
  [[nodiscard]] Node* first() const { return first_level().first(); }
  [[nodiscard]] Node* last() const {
    return (others_ && (others_->rbegin()->first < 0 || usual_.empty()) ? others_->rbegin()->second : usual_).last();
  }
  /// A node that is about so many behind the first, or null. It does not read that node, and is for prefetching.
  [[nodiscard]] const Node* ahead(std::size_t count) const { return first_level().ahead(count); }

  /// The node that one of priority 0 would be linked to, or null. It is for prefetching too.
  [[nodiscard]] const Node* tail() const { return usual_.tail(); }

  /// Passes the nodes to `visit` in order, until that returns false. It must not change the line.
  template <class Visit>
  void visit(Visit&& visit) const {
    visit_levels([&](const Level& level) { return level.visit(visit); });
  }
  /// Passes the first node of each priority to `visit`.
  template <class Visit>
  void visit_firsts(Visit&& visit) const {
    visit_levels([&](const Level& level) {
      visit(*level.first());
      return true;
    });
  }

 private:
  class Level {
   public:
    void add(Node& node, Order order) {
      if (in_order_.empty() || last_order_ < order) {
        in_order_.push_back(node);
        last_order_ = order;
      } else {
        add_out_of_order(node, order);
      }
    }
    void remove(Node& node, Order order) {
      if ((node.*hook).is_linked()) return (node.*hook).unlink();
      remove_out_of_order(order);
    }

    [[nodiscard]] bool empty() const { return in_order_.empty() && out_of_order_.empty(); }
    [[nodiscard]] Node* first() const {
      if (out_of_order_.empty()) return in_order_.empty() ? nullptr : &in_order_.front();
      const auto [order, node] = *out_of_order_.begin();
      return in_order_.empty() || order < order_of(in_order_.front()) ? node : &in_order_.front();
    }
    [[nodiscard]] Node* last() const {
      if (out_of_order_.empty()) return in_order_.empty() ? nullptr : &in_order_.back();
      const auto [order, node] = *out_of_order_.rbegin();
      return in_order_.empty() || order_of(in_order_.back()) < order ? node : &in_order_.back();
    }
    [[nodiscard]] const Node* tail() const { return in_order_.empty() ? nullptr : &in_order_.back(); }
    [[nodiscard]] const Node* ahead(std::size_t count) const {
      if (count < out_of_order_.size())
        return std::next(out_of_order_.begin(), static_cast<std::ptrdiff_t>(count))->second;
      auto node = in_order_.begin();
      for (; count > 0 && node != in_order_.end(); --count) ++node;
      return node == in_order_.end() ? nullptr : &*node;
    }

    template <class Visit>
    bool visit(Visit& visit) const {
      auto other = out_of_order_.begin();
      for (Node& node : in_order_) {
        for (; other != out_of_order_.end() && other->first < order_of(node); ++other) {
          if (!visit(*other->second)) return false;
        }
        if (!visit(node)) return false;
      }
      return std::all_of(other, out_of_order_.end(), [&](const auto& entry) { return visit(*entry.second); });
    }

   private:
    // The B-tree's code is large, and stays out of the flattened paths.
    [[gnu::noinline]] void add_out_of_order(Node& node, Order order) { out_of_order_.emplace(order, &node); }
    [[gnu::noinline]] void remove_out_of_order(Order order) { out_of_order_.erase(order); }
    static Order order_of(const Node& node) { return std::invoke(place_of, node).order; }

    /// The line does not own its nodes, so its constness is not theirs.
    mutable LinkedList<Node, hook> in_order_;
    /// No less than that of the list's last node.
    Order last_order_{};
    absl::btree_map<Order, Node*> out_of_order_;
  };
  using Levels = std::map<codec::Priority, Level, std::greater<>>;

  [[nodiscard]] bool starts_with_others() const { return others_ && (others_->begin()->first > 0 || usual_.empty()); }
  [[nodiscard]] const Level& first_level() const { return starts_with_others() ? others_->begin()->second : usual_; }

  template <class Visit>
  void visit_levels(Visit&& visit) const {
    bool is_usual_left = !usual_.empty();
    if (others_) {
      for (const auto& [priority, level] : *others_) {
        if (priority < 0 && std::exchange(is_usual_left, false) && !visit(usual_)) return;
        if (!visit(level)) return;
      }
    }
    if (is_usual_left) visit(usual_);
  }

  /// That of priority 0, which needs no search.
  Level usual_;
  /// Null rather than empty, and without an empty level.
  std::unique_ptr<Levels> others_;
};

}  // namespace jobstream::core
