// Short names for the Boost.Intrusive containers that the state machines on both ends of the wire are built from.
#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <functional>

namespace jobstream {

/// A node leaves its list when it is destroyed.
using ListHook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class Node, ListHook Node::*hook>
using LinkedList = boost::intrusive::list<Node, boost::intrusive::member_hook<Node, ListHook, hook>,
                                          boost::intrusive::constant_time_size<false>>;

/// A node leaves its set when it is destroyed.
using SetHook = boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>,
                                                  boost::intrusive::optimize_size<true>>;

template <auto field>
struct ByField {
  template <class Node>
  bool operator()(const Node& left, const Node& right) const {
    return std::invoke(field, left) < std::invoke(field, right);
  }
};

/// Nodes in the order of one field or getter, equal ones oldest first. Adding at the end and taking the first cost
/// O(1).
template <class Node, SetHook Node::*hook, auto field>
class SortedList : public boost::intrusive::multiset<Node, boost::intrusive::member_hook<Node, SetHook, hook>,
                                                     boost::intrusive::compare<ByField<field>>,
                                                     boost::intrusive::constant_time_size<false>> {
 public:
  void add(Node& item) {
    if (this->empty() || !ByField<field>()(item, back())) {
      this->push_back(item);
    } else {
      this->insert(item);
    }
  }
  void remove(Node& item) { this->erase(this->iterator_to(item)); }
  /// Adds the node, or moves it, under a new value of its field.
  template <class Field>
  void place(Node& item, Field value) {
    if ((item.*hook).is_linked()) remove(item);
    item.*field = value;
    add(item);
  }

  [[nodiscard]] Node& front() { return *this->begin(); }
  [[nodiscard]] const Node& front() const { return *this->begin(); }
  [[nodiscard]] Node& back() { return *this->rbegin(); }
};

}  // namespace jobstream
