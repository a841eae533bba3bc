#pragma once

#include "sidecar/core/cluster/roll_calls.hpp"
#include "sidecar/core/dispatch/scheduler.hpp"
#include "sidecar/core/sessions/sessions.hpp"

namespace jobstream::core {

struct Config {
  Limits limits{};
  std::vector<std::string> namespaces{std::string(codec::default_namespace)};
  /// Where gateways are told to subscribe.
  std::string push_endpoint{};
  /// Whether take_log() has an entry for each job that is pushed.
  bool log_pushes = false;
  /// Gateways know the sidecar by it when it comes back at another address.
  std::string name = "sidecar";
  /// Without it, only whole requests are a sign of life.
  SilenceProbe silence_probe{};
};

/// The sidecar without I/O: decoded commands and the time go in, and replies, messages and log entries come out. It
/// changes nothing outside itself. This class joins the parts, and one thread owns it.
class Core {
 public:
  Core(Config config, Random random, Instant monotonic, std::uint64_t unix_ms);

  /// Sets the time and acts on what has run out. Call it at least as often as time_to_sleep() says.
  void advance(Instant monotonic, std::uint64_t unix_ms);
  [[nodiscard]] Instant::duration time_to_sleep() const;

  /// Call it for each request that is read, even one that is refused.
  void on_request(ConnectionId connection) { arrivals_.on_request(connection); }

  // Commands throw a Refusal before they change anything.
  codec::Welcome hello(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal,
                       ConnectionId connection = 0);
  [[nodiscard]] Session* find_session(std::string_view token) const { return sessions_.find(token); }
  /// Runs any other command. It may end the session. For `status` it only checks, and a StatusWalk gives the answer.
  codec::Result execute(Session& session, const codec::Request& request, std::string_view worker_id,
                        ConnectionId connection);
  /// For a command that has succeeded with nothing to say. Returns whether it needs no reply.
  bool fold_reply(std::string_view token, const codec::Request& request);
  /// A reply has named all that was folded for the session.
  void on_folded_in_reply(std::string_view token) const;

  /// For any topic or prefix. A gateway whose subscription ends gets no more jobs. If it has leases, its session lasts
  /// until its last reports have been read, because they come on another connection and may be behind.
  void on_subscription(std::string_view topic, bool subscribed);
  [[nodiscard]] bool is_subscribed_with_leases(std::string_view topic) const;
  /// The command connections of the gateways whose last reports are awaited.
  [[nodiscard]] std::vector<ConnectionId> awaited_connections();
  /// The connection has closed, and all that it sent has been executed.
  void on_connection_drained(ConnectionId connection);

  void end(Session& session, codec::Ending ending);
  void end_if(const std::function<bool(const Session&)>& condition, codec::Ending ending);
  void drain();
  /// Whether the transport still holds results for a broker. A drain waits for them.
  void set_results_in_transit(bool any) { has_results_in_transit_ = any; }

  /// Call these two after each batch of input. `pinned_push_bytes` is what has been published and some subscriber has
  /// yet to take. With `holds_pushes`, gateways' messages stay and go on growing.
  Output& take_output(bool holds_pushes = false);
  void on_sent(const Output& output, std::size_t pinned_push_bytes);
  std::vector<LogEntry> take_log() { return outbox_.take_log(); }

  [[nodiscard]] bool draining() const { return jobs_.is_draining(); }
  /// The drain is over, and every session has ended.
  [[nodiscard]] bool finished() const { return finished_; }
  [[nodiscard]] const Namespaces& namespaces() const { return sessions_.namespaces(); }
  [[nodiscard]] const Clock& clock() const { return clock_; }
  [[nodiscard]] const JobMemory& memory() const { return memory_; }
  [[nodiscard]] PushFlow push_flow() const { return outbox_.flow(); }
  [[nodiscard]] bool has_push_room() const { return outbox_.has_push_room(); }
  [[nodiscard]] std::size_t session_count() const { return sessions_.size(); }
  [[nodiscard]] std::size_t worker_count() const { return registry_.worker_count(); }
  [[nodiscard]] Sample sample() const;

 private:
  // commands.cpp has these.
  codec::Result run(Session& session, const codec::Request& request, std::string_view worker_id);
  codec::Result change_workers(Gateway& gateway, const codec::Request& request, std::string_view worker_id);
  void offer(Broker& broker, const codec::List<codec::OfferedJob>& offers);
  codec::Reported report(Gateway& gateway, codec::Op op, const codec::List<codec::Report>& reports);
  codec::Reclaimed reclaim(Worker& worker, const codec::List<codec::Claim>& claims);
  codec::Result peek_or_pull(Worker& worker, codec::Op op, std::uint32_t count);
  void depose(Namespace& space, const codec::Leader& leader);
  codec::Evicted evict(const Session& sender, const codec::Evict& request);
  codec::Cancelled cancel_job(const Session& sender, const codec::CancelJob& request);
  void decline(Lease& lease);

  Lifecycle::Parts parts() { return {config_.limits, clock_, memory_, backlog_, keys_, leases_, outbox_, journal_}; }
  void expire_leases();
  /// Returns how many workers went with it.
  std::size_t erase_session(Session& session, codec::Ending ending);
  void close_if_deserted(Namespace& space, bool may_wait);
  void close(Namespace& space);
  void return_for_drain(bool running_too);
  void finish_drain_if_due();

  Config config_;
  Random random_;
  Clock clock_;
  Arrivals arrivals_;
  JobMemory memory_;
  /// Before the parts whose records refer to profiles, so that it is destroyed after them.
  Profiles profiles_;
  Outbox outbox_;
  DebugTopics debug_topics_;
  Journal journal_;
  Sessions sessions_;
  Backlog backlog_;
  ConcurrencyKeys keys_;
  Registry registry_;
  Leases leases_;
  Controls controls_;
  Lifecycle jobs_;
  Scheduler scheduler_;
  RollCalls roll_calls_;
  Instant started_at_;
  decltype(Sample::sessions_ended) sessions_ended_{};
  Instant drain_deadline_ = never;
  bool has_results_in_transit_ = false;
  bool finished_ = false;
};

}  // namespace jobstream::core
