#include "sidecar/core/controls/controls.hpp"

#include <cmath>
#include <set>

#include "codec/base/marks.hpp"

namespace jobstream::core {
namespace {

std::string describe(const Session& sender) { return std::string(codec::name_of(sender.role)) + ' ' + sender.name; }

}  // namespace

codec::Controlled Controls::change(const Session& sender, const codec::List<codec::ControlChange>& changes) {
  Namespace& space = *sender.space;
  check_room(space, changes);
  codec::Controlled result;
  std::vector<Control> changed;
  changes.for_each([&](const codec::ControlChange& change) {
    Control control = complete(change, sender);
    const auto [entry, is_new] = space.controls.try_emplace(codec::id_of(control));
    ControlRecord& record = entry->second;
    record.space = &space;
    if (is_new) ++record_count_;
    if (is_new || codec::supersedes(control, record.control)) {
      outbox_.log(LogEntry::about(sender, LogEntry::Controlled{control, control.by != describe(sender)}));
      changed.push_back(control);
      replace(record, std::move(control));
    } else if (control != record.control) {
      mark<"an outdated control is ignored">();
    }
    result.controls.push_back(record.control);
  });
  for (; record_count_ > codec::max_controls; --record_count_)
    spent_.front().space->controls.erase(codec::id_of(spent_.front().control));

  for (const auto& [name, broker] : space.brokers) {
    if (!broker->features.steering) continue;
    outbox_.send_controls(*broker, changed);
    ++result.brokers;
  }
  return result;
}

void Controls::check_room(const Namespace& space, const codec::List<codec::ControlChange>& changes) const {
  std::set<codec::ControlId> added;
  if (changes.size() <= codec::max_controls) {
    changes.for_each([&](const codec::ControlChange& change) {
      const auto known = space.controls.find(codec::id_of(change.control));
      if (!change.control.lifted && (known == space.controls.end() || !known->second.is_in_force))
        added.insert(codec::id_of(change.control));
    });
    if (in_force_count_ + added.size() <= codec::max_controls) return;
  }
  throw codec::Refusal(codec::Code::limit_exceeded, "a sidecar keeps " + std::to_string(codec::max_controls) +
                                                        " pauses, rates and cordons at most; lift some first");
}

Control Controls::complete(const codec::ControlChange& change, const Session& sender) const {
  Control control = change.control;
  if (change.duration) control.until_unix_ms = clock_.unix_ms_at(clock_.now() + *change.duration);
  if (control.by.empty() || control.set_at_unix_ms == 0) control.by = describe(sender);
  if (control.set_at_unix_ms != 0) return control;
  // The one before it may be from a sidecar whose clock is ahead.
  const auto known = sender.space->controls.find(codec::id_of(control));
  const std::uint64_t last_unix_ms = known != sender.space->controls.end() ? known->second.control.set_at_unix_ms : 0;
  control.set_at_unix_ms = std::min(std::max(clock_.unix_ms(), last_unix_ms + 1), codec::max_unix_ms);
  return control;
}

void Controls::replace(ControlRecord& record, Control control) {
  record.by_end.unlink();
  record.control = std::move(control);
  set_in_force(record, codec::is_in_force(record.control, clock_.unix_ms()));
  if (record.is_in_force && record.control.until_unix_ms != 0) timed_pauses_.add(record);
}

void Controls::set_in_force(ControlRecord& record, bool is_in_force) {
  if (std::exchange(record.is_in_force, is_in_force)) --in_force_count_;
  if (is_in_force) ++in_force_count_;
  record.in_spent.unlink();
  if (!is_in_force) spent_.push_back(record);

  Namespace& space = *record.space;
  const Control& control = record.control;
  if (control.kind == Control::Kind::cordon) {
    if (Gateway* gateway = find_in(space.gateways, control.name)) registry_.set_cordoned(*gateway, is_in_force);
    return;
  }
  Throttle& throttle = space.throttles[control.name];
  throttle.job_type = control.name;
  throttle.space = &space;
  if (control.kind == Control::Kind::pause) throttle.is_paused = is_in_force;
  if (control.kind == Control::Kind::rate) set_rate(throttle, is_in_force ? control.per_second : 0);
  wake(throttle);
  const bool is_needed = throttle.is_paused || throttle.has_rate();
  if (JobType* type = find_in(space.types, control.name)) type->throttle = is_needed ? &throttle : nullptr;
  if (!is_needed) space.throttles.erase(control.name);
}

void Controls::set_rate(Throttle& throttle, double per_second) {
  const Instant now = clock_.now();
  const bool had_rate = throttle.has_rate();
  throttle.per_second = per_second;
  throttle.last_push_at = never;
  if (!throttle.has_rate()) return set_next_at(throttle, now);
  throttle.interval = std::chrono::ceil<Instant::duration>(std::chrono::duration<double>(1 / per_second));
  throttle.max_lag = throttle.interval * (std::max<std::int64_t>(std::llround(std::floor(per_second)), 1) - 1);
  // Setting a rate again and again must not let more jobs through.
  set_next_at(throttle, had_rate ? std::clamp(throttle.next_at, now, now + throttle.interval) : now);
}

void Controls::on_pushed(Throttle& throttle) {
  if (!throttle.has_rate()) return;
  throttle.last_push_at = clock_.now();
  set_next_at(throttle, std::max(throttle.next_at, clock_.now() - throttle.max_lag) + throttle.interval);
}

/// Taking back an earlier push could let the jobs after it come closer together than the rate allows.
void Controls::on_declined(Throttle& throttle, Instant pushed_at) {
  if (pushed_at != throttle.last_push_at) return;
  set_next_at(throttle, throttle.next_at - throttle.interval);
  wake(throttle);
}

void Controls::set_next_at(Throttle& throttle, Instant next_at) {
  throttle.by_next_at.unlink();
  throttle.next_at = next_at;
  if (next_at > clock_.now()) exhausted_rates_.add(throttle);
}

void Controls::wake(const Throttle& throttle) {
  if (JobType* type = find_in(throttle.space->types, throttle.job_type)) backlog_.mark_dispatchable(*type);
}

void Controls::broker_started(Broker& broker) {
  if (!broker.features.steering) return;
  std::vector<Control> controls;
  for (const auto& [id, record] : broker.space->controls) controls.push_back(record.control);
  outbox_.send_controls(broker, controls);
}

void Controls::gateway_started(Gateway& gateway) {
  const auto& controls = gateway.space->controls;
  const auto cordon = controls.find({Control::Kind::cordon, gateway.name});
  if (cordon != controls.end()) registry_.set_cordoned(gateway, cordon->second.is_in_force);
}

void Controls::forget_all(Namespace& space) {
  for (const auto& [id, record] : space.controls) in_force_count_ -= record.is_in_force ? 1 : 0;
  record_count_ -= space.controls.size();
  space.controls.clear();
  space.throttles.clear();
}

void Controls::on_timer() {
  while (!timed_pauses_.empty() && timed_pauses_.front().until_unix_ms() <= clock_.unix_ms()) {
    mark<"a pause runs out">();
    ControlRecord& record = timed_pauses_.front();
    timed_pauses_.remove(record);
    outbox_.log({.space = record.space->name, .what = LogEntry::PauseEnded{record.control.name}});
    set_in_force(record, false);
  }
  while (!exhausted_rates_.empty() && exhausted_rates_.front().next_at <= clock_.now()) {
    Throttle& throttle = exhausted_rates_.front();
    exhausted_rates_.remove(throttle);
    wake(throttle);
  }
}

/// A pause may end up to one sleep late, so only rates need a timer of their own.
Instant Controls::next_due() const { return exhausted_rates_.empty() ? never : exhausted_rates_.front().next_at; }

}  // namespace jobstream::core
