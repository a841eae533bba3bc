#pragma once

#include "sidecar/core/model/clock.hpp"
#include "sidecar/core/output/outbox.hpp"
#include "sidecar/core/workers/registry.hpp"

namespace jobstream::core {

/// Owns the pauses, rates and cordons, puts them into effect, and tells brokers of them. It remembers lifted ones too,
/// so that a broker which missed the lifting cannot bring one back.
class Controls {
 public:
  Controls(const Clock& clock, Backlog& backlog, Registry& registry, Outbox& outbox)
      : clock_(clock), backlog_(backlog), registry_(registry), outbox_(outbox) {}

  /// Throws a Refusal before it changes anything.
  codec::Controlled change(const Session& sender, const codec::List<codec::ControlChange>& changes);
  void broker_started(Broker& broker);
  void gateway_started(Gateway& gateway);
  /// For a namespace that has no type left.
  void forget_all(Namespace& space);

  /// These count a job towards its type's rate, and take that back.
  void on_pushed(Throttle& throttle);
  void on_declined(Throttle& throttle, Instant pushed_at);

  void on_timer();
  [[nodiscard]] Instant next_due() const;

 private:
  void check_room(const Namespace& space, const codec::List<codec::ControlChange>& changes) const;
  [[nodiscard]] Control complete(const codec::ControlChange& change, const Session& sender) const;
  void replace(ControlRecord& record, Control control);
  void set_in_force(ControlRecord& record, bool is_in_force);
  void set_rate(Throttle& throttle, double per_second);
  void set_next_at(Throttle& throttle, Instant next_at);
  void wake(const Throttle& throttle);

  const Clock& clock_;
  Backlog& backlog_;
  Registry& registry_;
  Outbox& outbox_;
  SortedList<ControlRecord, &ControlRecord::by_end, &ControlRecord::until_unix_ms> timed_pauses_;
  SortedList<Throttle, &Throttle::by_next_at, &Throttle::next_at> exhausted_rates_;
  /// Those that are not in force, oldest first.
  LinkedList<ControlRecord, &ControlRecord::in_spent> spent_;
  std::size_t record_count_ = 0;
  std::size_t in_force_count_ = 0;
};

}  // namespace jobstream::core
