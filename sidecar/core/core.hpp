#pragma once

#include "sidecar/core/scheduler.hpp"

namespace jobstream::core {

struct Config {
  Limits limits{};
  std::vector<std::string> namespaces{std::string(codec::default_namespace)};
  /// Where gateways are told to subscribe.
  std::string push_endpoint{};
};

/// The sidecar without I/O: decoded commands and the time go in, and messages wait in the outbox for flush().
/// This class keeps the namespaces and sessions, and hands the rest to its parts. One thread owns it.
class Core {
 public:
  using Random = std::function<std::uint64_t()>;

  Core(Config config, Random random, Instant monotonic, std::uint64_t unix_ms);

  /// Sets the time and acts on what has run out. Call it at least as often as time_to_sleep() says.
  void advance(Instant monotonic, std::uint64_t unix_ms);
  [[nodiscard]] Instant::duration time_to_sleep() const;

  // Commands throw a Refusal before they change anything.
  codec::Welcome hello(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal);
  [[nodiscard]] Session* find_session(std::string_view token) const { return find_in(sessions_, token); }
  /// Runs any other command. It may end the session. For `status` it only checks, and a StatusWalk gives the answer.
  codec::Result execute(Session& session, const codec::Request& request, std::string_view worker_id);

  void on_subscription(std::string_view topic, bool subscribed);
  void end(Session& session, codec::Ending ending);
  void end_if(const std::function<bool(const Session&)>& condition, codec::Ending ending);
  void drain();

  /// Call these in this order after each batch of input, and send the replies between them.
  void flush_pushes(Transport& transport);
  void flush_events(Transport& transport);

  [[nodiscard]] bool draining() const { return scheduler_.draining(); }
  /// The drain is over, and every session has ended.
  [[nodiscard]] bool finished() const { return finished_; }
  [[nodiscard]] const Namespaces& namespaces() const { return namespaces_; }
  [[nodiscard]] const Clock& clock() const { return clock_; }
  [[nodiscard]] const JobMemory& memory() const { return memory_; }
  [[nodiscard]] std::size_t session_count() const { return sessions_.size(); }
  [[nodiscard]] std::size_t worker_count() const { return registry_.worker_count(); }
  [[nodiscard]] Sample sample() const;

  void observe_pushes(std::function<void(const Lease&)> observer) { scheduler_.on_push = std::move(observer); }
  void observe_endings(std::function<void(const Session&, codec::Ending)> observer) { on_end_ = std::move(observer); }

 private:
  [[nodiscard]] Session* predecessor_of(const codec::Hello& hello) const;
  void check_admission(const codec::Hello& hello) const;
  Namespace& open_namespace(std::string_view name);
  Session& open_session(const codec::Hello& hello, Namespace& space, const codec::Envelope& envelope);
  std::string random_hex(int words);
  codec::Result run(Session& session, const codec::Request& request, std::string_view worker_id);
  codec::Result change_workers(Gateway& gateway, const codec::Request& request, std::string_view worker_id);
  codec::Evicted evict(Namespace& space, const codec::Evict& request);
  /// Returns how many workers went with it.
  std::size_t erase_session(Session& session, codec::Ending ending);
  void close_if_deserted(Namespace& space);
  void attend_to(Session& session);
  void finish_drain_if_due();

  Config config_;
  Random random_;
  Clock clock_;
  JobMemory memory_;
  Profiles profiles_;
  Namespaces namespaces_;
  absl::flat_hash_map<std::string_view, std::unique_ptr<Session>> sessions_;
  absl::flat_hash_map<std::string_view, Gateway*> topics_;
  SortedList<Session, &Session::by_due, &Session::due_at> due_;
  Backlog backlog_;
  Registry registry_;
  Remnants remnants_;
  Outbox outbox_;
  Leases leases_;
  Scheduler scheduler_;
  decltype(Sample::sessions_ended) sessions_ended_{};
  std::function<void(const Session&, codec::Ending)> on_end_;
  std::uint64_t next_serial_ = 1;
  Instant drain_deadline_ = never;
  /// A session has ended since the last flush began, so there is more to send.
  bool flush_again_ = false;
  bool finished_ = false;
};

}  // namespace jobstream::core
