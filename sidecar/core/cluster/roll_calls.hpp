#pragma once

#include "codec/messages/replies.hpp"
#include "sidecar/core/jobs/lifecycle.hpp"

namespace jobstream::core {

/// Finds out when no gateway can have an unreclaimed job of a broker that has just arrived.
///
/// A sidecar that has run for a reclaim window has every gateway, and waits for those. A younger one cannot know who is
/// missing. So every sidecar hands its clients a roster, and a young one waits until the gateways that have answered
/// add up to the rosters that it is shown.
class RollCalls {
 public:
  RollCalls(const Limits& limits, const Clock& clock, Outbox& outbox, Lifecycle& jobs, std::uint64_t instance)
      : limits_(limits),
        clock_(clock),
        outbox_(outbox),
        jobs_(jobs),
        instance_(instance),
        young_until_(clock.now() + limits.reclaim_window) {}

  /// `roster` is the one in the broker's `hello`.
  void broker_started(Broker& broker, const std::optional<codec::Roster>& roster);
  void broker_ended(Broker& broker);
  /// For a broker with a roll call, after a request with at least one offer.
  void broker_offered(Broker& broker, bool any_again);
  /// Returns the roster for its welcome.
  codec::Roster gateway_started(const Gateway& gateway);
  void gateway_subscribed(Gateway& gateway);
  void gateway_ended(const Gateway& gateway, codec::Ending ending);
  void answer(const Gateway& gateway, const codec::List<codec::Answer>& answers);

  /// Names this process in its rosters.
  [[nodiscard]] std::uint64_t instance() const { return instance_; }

  void on_timer();
  [[nodiscard]] Instant next_due() const { return reviews_.empty() ? never : reviews_.front().review_at; }

 private:
  [[nodiscard]] std::optional<Instant> longest_call(const Broker& broker, bool is_known_here) const;
  [[nodiscard]] bool is_complete(const Broker& broker) const;
  [[nodiscard]] std::uint64_t digest_to_publish(const Namespace& space) const;
  static void give_up(Namespace& space, NameHash gateway);

  /// Acts on all that has changed or run out in a namespace.
  void review(Namespace& space);
  void review_by(Namespace& space, Instant when);
  void end_call(Broker& broker);
  void send_roster(Broker& broker);
  void publish_roster(Namespace& space, std::uint64_t digest);

  const Limits& limits_;
  const Clock& clock_;
  Outbox& outbox_;
  Lifecycle& jobs_;
  std::uint64_t instance_;
  Instant young_until_;
  SortedList<Namespace, &Namespace::by_review, &Namespace::review_at> reviews_;
};

}  // namespace jobstream::core
