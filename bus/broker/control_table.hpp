#pragma once

#include <map>
#include <set>

#include "codec/messages/control.hpp"

namespace jobstream::bus {

/// The pauses, rates and cordons that a broker remembers for its sidecars: the latest of each kind and name.
class ControlTable {
 public:
  /// No less than a control takes in a request.
  static std::size_t message_bytes(const Control& control) { return control.name.size() + control.by.size() + 128; }
  /// Throws std::invalid_argument for a control that a sidecar would refuse.
  static void check(const Control& control);

  /// Returns false, and does nothing, unless it is later than the one that is known.
  bool remember(const Control& control);
  /// The `set_at` that makes a change at `unix_ms` the latest, even if another clock is ahead.
  [[nodiscard]] std::uint64_t time_to_supersede(const Control& control, std::uint64_t unix_ms) const;

  void mark_unsent(const Control& control) { unsent_.insert(codec::id_of(control)); }
  void mark_all_unsent();
  [[nodiscard]] bool has_unsent() const { return !unsent_.empty(); }
  [[nodiscard]] const Control& first_unsent() const { return controls_.at(*unsent_.begin()); }
  void pop_unsent() { unsent_.erase(unsent_.begin()); }

  /// The application is to hear of it later, in whatever state it is then.
  void mark_untold(const Control& control) { untold_.insert(codec::id_of(control)); }
  std::vector<Control> take_untold();

 private:
  void forget_one(std::uint64_t unix_ms);

  std::map<codec::ControlId, Control> controls_;
  std::set<codec::ControlId> unsent_;
  std::set<codec::ControlId> untold_;
};

}  // namespace jobstream::bus
