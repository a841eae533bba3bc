#include "bus/broker/control_table.hpp"

#include <algorithm>

namespace jobstream::bus {

void ControlTable::check(const Control& control) {
  if (control.kind > Control::Kind::cordon) throw std::invalid_argument("a control is a pause, a rate or a cordon");
  // The sidecar's own reader has the rules.
  codec::Buffer bytes;
  codec::Writer writer(bytes);
  codec::write_control(writer, control);
  try {
    codec::Cursor cursor(bytes.view(), codec::max_request_depth);
    codec::read_control(cursor);
  } catch (const codec::Refusal& refusal) {
    throw std::invalid_argument("in the control of " + codec::excerpt(control.name) + ", " + refusal.what());
  }
}

bool ControlTable::remember(const Control& control) {
  codec::ControlId id = codec::id_of(control);
  const auto known = controls_.find(id);
  if (known != controls_.end() && !codec::supersedes(control, known->second)) return false;
  if (known == controls_.end() && controls_.size() >= codec::max_controls) forget_one(control.set_at_unix_ms);
  controls_.insert_or_assign(std::move(id), control);
  return true;
}

void ControlTable::forget_one(std::uint64_t unix_ms) {
  const auto least_needed = std::ranges::min_element(controls_, {}, [unix_ms](const auto& entry) {
    return std::pair(codec::is_in_force(entry.second, unix_ms), entry.second.set_at_unix_ms);
  });
  unsent_.erase(least_needed->first);
  untold_.erase(least_needed->first);
  controls_.erase(least_needed);
}

std::uint64_t ControlTable::time_to_supersede(const Control& control, std::uint64_t unix_ms) const {
  const auto known = controls_.find(codec::id_of(control));
  return std::max(unix_ms, known == controls_.end() ? 1 : known->second.set_at_unix_ms + 1);
}

void ControlTable::mark_all_unsent() {
  for (const auto& [id, control] : controls_) unsent_.insert(unsent_.end(), id);
}

std::vector<Control> ControlTable::take_untold() {
  std::vector<Control> untold;
  for (const codec::ControlId& id : std::exchange(untold_, {})) untold.push_back(controls_.at(id));
  return untold;
}

}  // namespace jobstream::bus
