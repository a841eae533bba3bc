#pragma once

#include <functional>

#include "sidecar/core/model/clock.hpp"
#include "sidecar/core/output/outbox.hpp"
#include "sidecar/core/sessions/arrivals.hpp"

namespace jobstream::core {

using Random = std::function<std::uint64_t()>;

/// Owns the namespaces and the sessions, with their names and timers. It says when a session must end, and the Core
/// ends it, because that concerns every part.
class Sessions {
 public:
  struct Overdue {
    Session* session;
    codec::Ending ending;
  };
  using Disconnecting = LinkedList<Gateway, &Gateway::in_disconnecting>;
  using Deserted = LinkedList<Namespace, &Namespace::in_deserted>;

  Sessions(const Limits& limits, const Clock& clock, Arrivals& arrivals, Outbox& outbox, Random& random)
      : limits_(limits), clock_(clock), arrivals_(arrivals), outbox_(outbox), random_(random) {}

  void add_permanent_namespace(std::string_view name) { open_namespace(name).permanent = true; }
  void erase(Namespace& space) { namespaces_.erase(namespaces_.find(space.name)); }
  /// Keeps a created namespace open without a broker, for as long as a result would be kept.
  void await_broker(Namespace& space);
  /// One that has waited in vain, or has no job left to wait with, or null.
  [[nodiscard]] Namespace* next_to_close();

  /// Throws a Refusal unless there is room for the session, in a namespace that it may enter.
  void check_admission(const codec::Hello& hello, bool draining) const;
  /// The session that this `hello` would replace, or null.
  [[nodiscard]] Session* predecessor_of(const codec::Hello& hello) const;
  Session& open(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal);
  void erase(Session& session);
  /// For a while, the broker's name is refused to any lower term.
  void note_deposal(const Broker& broker, codec::Term term) const;

  void note_command(Session& session, ConnectionId connection);
  /// Gives a gateway whose subscription has ended some time, or some more, to have its last reports read.
  void await_last_reports(Gateway& gateway);
  /// Sees that the session is sent a message within a fifth of the heartbeat interval.
  void hasten_keep_alive(Session& session);

  /// Sends the keep-alives that are due, and stops at the first session that must end.
  std::optional<Overdue> next_overdue();
  [[nodiscard]] Instant next_due() const { return due_.empty() ? never : due_.front().due_at; }

  [[nodiscard]] Session* find(std::string_view token) const { return find_in(by_token_, token); }
  [[nodiscard]] Gateway* find_by_topic(std::string_view topic) const { return find_in(by_topic_, topic); }
  [[nodiscard]] std::vector<std::string> tokens_of(const std::function<bool(const Session&)>& condition) const;
  [[nodiscard]] Disconnecting& disconnecting() { return disconnecting_; }
  [[nodiscard]] Namespaces& namespaces() { return namespaces_; }
  [[nodiscard]] const Namespaces& namespaces() const { return namespaces_; }
  [[nodiscard]] std::size_t size() const { return by_token_.size(); }

 private:
  [[nodiscard]] codec::Term highest_term(const codec::Hello& hello) const;
  [[nodiscard]] bool has_room_for(codec::Role role) const;
  /// Counts the bytes of an unfinished request as a sign of life.
  Instant times_out_at(const Session& session);
  Namespace& open_namespace(std::string_view name);
  [[nodiscard]] Instant keep_alive_due_at(const Session& session) const;
  void schedule(Session& session, Instant timeout_at);
  std::string random_hex(int words);

  const Limits& limits_;
  const Clock& clock_;
  Arrivals& arrivals_;
  Outbox& outbox_;
  Random& random_;
  Namespaces namespaces_;
  absl::flat_hash_map<std::string_view, std::unique_ptr<Session>> by_token_;
  absl::flat_hash_map<std::string_view, Gateway*> by_topic_;
  SortedList<Session, &Session::by_due, &Session::due_at> due_;
  CountBy<codec::Role> count_by_role_{};
  Disconnecting disconnecting_;
  Deserted deserted_;
  std::uint64_t next_serial_ = 1;
  std::uint64_t namespaces_opened_ = 0;
};

}  // namespace jobstream::core
