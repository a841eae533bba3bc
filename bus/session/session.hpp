#pragma once

#include <deque>
#include <random>

#include "bus/session/wire.hpp"
#include "codec/messages/push.hpp"
#include "codec/messages/replies.hpp"
#include "codec/messages/request_writer.hpp"
#include "jobstream/connection.hpp"

namespace jobstream::bus {

/// Keeps a session open with one sidecar, by the protocol's one rule: when in doubt, open a new one on new sockets.
/// It has no socket, thread or clock. As it is, it serves an operator; brokers and gateways add their part.
class Session {
 public:
  struct Setup {
    Wire& wire;
    /// The session adds its notices here, for the owner to take.
    std::vector<Notice>& notices;
    /// As notices name it.
    std::string endpoint;
    /// Its on_notice is not used.
    Connection connection;
    codec::Role role = codec::Role::operator_;
    bool create_namespace = false;
    std::uint64_t seed = 0;
    /// How long each attempt waits for the reply to `hello`, instead of the usual few seconds.
    std::optional<Millis> greeting_timeout{};
  };
  using OnReply = std::function<void(const codec::Incoming&)>;

  explicit Session(Setup setup);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  void on_command_message(std::string_view body, Instant now);
  void on_push_message(std::string_view body, Instant now);
  void on_connection_fault(const std::string& cause, Instant now);
  void on_authentication_failure(const std::string& cause);
  /// The hang-ups look like a wrong key. A flaky proxy can look the same, so the session says so and keeps trying.
  void on_suspected_wrong_key(const std::string& cause, Instant now);

  /// Acts on timers, and flushes.
  void advance(Instant now);
  /// Sends the requests that are ready. It never dials or hangs up.
  void flush(Instant now);
  [[nodiscard]] virtual Instant next_due() const;

  /// Only while has_request_room(). `on_reply` is dropped uncalled if the session is lost first.
  void send(codec::RequestDraft request, OnReply on_reply, std::string_view worker_id = {});
  /// As send(), for a request whose reply nothing waits for. The sidecar may fold that into its next message, so check
  /// may_fold() first.
  void send_folded(codec::RequestDraft request, OnReply on_reply);
  [[nodiscard]] bool may_fold(const codec::RequestDraft& request) const;
  [[nodiscard]] bool has_request_room() const;
  /// Says `bye` if there is a session, and closes.
  virtual void leave(Instant now);

  [[nodiscard]] bool is_open() const { return phase_ == Phase::open; }
  /// It has said `bye`.
  [[nodiscard]] bool is_leaving() const { return phase_ == Phase::leaving; }
  /// It has closed, or failed for good.
  [[nodiscard]] bool is_over() const { return phase_ == Phase::over; }
  [[nodiscard]] std::uint64_t sessions_opened() const { return sessions_opened_; }
  /// Counted since the last session opened.
  [[nodiscard]] std::uint32_t failed_dials() const { return failed_dials_; }
  [[nodiscard]] const codec::Welcome& welcome() const { return welcome_; }
  [[nodiscard]] std::uint64_t last_seq() const { return last_seq_; }
  /// For a caller that knows a push to be on its way: whether the push connection is still carrying bytes.
  [[nodiscard]] bool is_receiving_long_push() const;
  /// The sidecar was still running then. It is when the last answered request left, since a reply may be read late.
  [[nodiscard]] Instant alive_at() const { return alive_at_; }
  /// `never` if every request is answered, apart from those whose replies may be folded.
  [[nodiscard]] Instant awaiting_reply_since() const { return awaited_count_ == 0 ? never : awaiting_reply_since_; }
  [[nodiscard]] const Notice& last_notice() const { return last_notice_; }
  [[nodiscard]] const std::string& endpoint() const { return setup_.endpoint; }

 protected:
  /// Adds what the role has to say.
  virtual void complete_hello(codec::Hello& /*hello*/) const {}
  [[nodiscard]] virtual bool may_dial() const { return true; }
  virtual void on_open() {}
  /// The session is gone, and its unanswered requests with it.
  virtual void on_lost() {}
  virtual void on_over() {}
  virtual void on_events(const std::vector<codec::Event>& /*events*/) {}
  /// These two are from an `events` message.
  virtual void on_controls(const std::vector<Control>& /*controls*/) {}
  virtual void on_roster(const codec::Roster& /*roster*/) {}
  virtual void on_push(const codec::Push& /*push*/) {}
  virtual void on_timer() {}
  virtual void write_requests() {}
  /// While there is no session: how long is left of the shortest hold that the next one could still meet.
  [[nodiscard]] virtual std::optional<Millis> shortest_hold_left() const { return std::nullopt; }

  void subscribe();
  /// Gives up the session and opens another.
  void reconnect(std::string_view code, const std::string& cause);
  void notify_refusal(std::string_view what, std::string_view code, std::string_view message);
  /// Says, once in a session, that its sidecar lacks the feature `steering`, and with what consequence.
  void notify_no_steering(std::string_view consequence);

  /// Each request wakes four threads. An offer is larger than a report, so as many of them need a larger request.
  [[nodiscard]] std::size_t request_batch_bytes() const {
    return setup_.role == codec::Role::broker ? 4 * codec::batch_bytes : codec::batch_bytes;
  }
  /// Whether an item of about this size may join the request. A first item always may.
  [[nodiscard]] bool has_item_room(const codec::RequestDraft& request, std::size_t item_bytes) const;
  [[nodiscard]] std::size_t max_item_bytes() const;
  /// Batching without a timer: a batch that is not full waits only for the reply to those before it.
  [[nodiscard]] bool should_send_batch(std::size_t ready_bytes, std::size_t batches_unanswered) const;

  [[nodiscard]] const std::string& name() const { return setup_.connection.name; }
  [[nodiscard]] Instant now() const { return now_; }
  /// When the last session was lost.
  [[nodiscard]] Instant lost_at() const { return lost_at_; }

 private:
  enum class Phase : std::uint8_t { waiting_to_dial, greeting, open, leaving, over };

  struct Unanswered {
    std::uint64_t id = 0;
    std::size_t size_bytes = 0;
    Instant sent_at{};
    OnReply on_reply;
    bool may_be_folded = false;
    /// A push has said so, and has overtaken the reply to an earlier request.
    bool is_folded = false;
  };

  /// When the session is in doubt, unless a reply comes, or a numbered message.
  [[nodiscard]] Instant reply_due_at() const;
  [[nodiscard]] Instant numbered_due_at() const;
  /// Counts the bytes of an unfinished message as a sign of life.
  void note_partial_messages();
  void check_timeouts();
  void check_greeting_timeout();
  void dial();
  void on_greeting(const codec::Incoming& reply);
  void on_reply(const codec::Incoming& reply);
  void on_folded(const std::optional<codec::Folded>& folded);
  void finish_oldest_request(const codec::Incoming& reply);
  void enqueue(codec::RequestDraft request, Unanswered entry, std::string_view worker_id);
  void forget_unanswered();
  void send_heartbeat();
  void on_unreadable(const std::exception& error);
  /// Returns whether the message is the next one, and reconnects if it is not.
  bool accept_seq(std::uint64_t seq);
  void note_ending(std::string_view reason);
  void retry_dial(std::string_view code, const std::string& cause);
  void finish(Notice::Kind kind, std::string_view code, const std::string& message);
  void notify(Notice::Kind kind, std::string_view code, const std::string& message);
  Millis backoff(std::uint32_t failures, Millis first, Millis longest);
  /// Shortens a pause, so that several more dials fit into the holds that are running.
  [[nodiscard]] Millis within_holds(Millis pause) const;

  Setup setup_;
  std::minstd_rand random_;
  Phase phase_ = Phase::waiting_to_dial;
  Instant now_;
  /// When to dial, or to stop waiting for the reply to `hello` or `bye`.
  Instant phase_deadline_;
  Instant opened_at_;
  Instant alive_at_;
  Instant lost_at_;
  Instant last_request_at_;
  Instant awaiting_reply_since_;
  /// When bytes that replies may be queued behind were last seen to arrive.
  Instant command_bytes_at_;
  /// `never` unless numbered messages are expected.
  Instant last_numbered_at_ = never;
  std::uint64_t last_seq_ = 0;
  std::uint64_t next_id_ = 1;
  std::uint64_t sessions_opened_ = 0;
  /// The last session, as `sessions_opened_` counts them, whose lack of steering has been told.
  std::uint64_t no_steering_told_in_ = 0;
  std::uint32_t failed_dials_ = 0;
  std::uint32_t short_sessions_ = 0;
  std::deque<Unanswered> unanswered_;
  std::size_t unanswered_bytes_ = 0;
  /// How many of them are sure to get a reply of their own.
  std::size_t awaited_count_ = 0;
  /// What to ask for after a request took longer to cross than the sidecar would wait.
  std::optional<Millis> longer_timeout_;
  codec::Welcome welcome_;
  Notice last_notice_;
  codec::Incoming incoming_;
  codec::Push push_;
};

}  // namespace jobstream::bus
