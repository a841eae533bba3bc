#pragma once

#include <list>

#include "sidecar/core/model/memory.hpp"
#include "sidecar/core/model/namespace.hpp"
#include "sidecar/core/output/output.hpp"

namespace jobstream::core {

/// Numbers and batches what gateways and brokers must be told. The codec copies each job or result straight into its
/// message, so nothing here points back at a job, and a finished job is freed at once.
class Outbox {
 public:
  Outbox(JobMemory& memory, std::size_t max_push_bytes, bool logs_pushes)
      : memory_(memory), max_push_bytes_(max_push_bytes), logs_pushes_(logs_pushes) {}

  /// Returns the `seq` of the message that carries the job.
  std::uint64_t push(const Lease& lease, std::uint64_t deadline_unix_ms);
  void revoke(const Lease& lease);
  /// The gateway has reported this lease, so it has read the message that pushed it.
  void note_read(const Lease& lease);
  /// A gateway has sent one, which is how it answers a keep-alive.
  void note_heartbeat() { flow_.has_answers = true; }
  /// Returns false if the gateway's session has ended, or it keeps no results.
  bool tell(const Namespace& space, Reporter reporter, codec::ResultState state);
  void announce(Gateway& gateway, const Broker& broker);
  void send_roster(Gateway& gateway, const codec::Roster& roster);
  void send_roster(Broker& broker, const codec::Roster& roster);
  void send_controls(Broker& broker, std::span<const Control> controls);
  /// With `result`, close() can take the event back. Returns its bytes, which last until the next call.
  std::string_view tell(Broker& broker, const codec::Event& event, Provenance result = {});
  /// Makes sure that the session has a message to send, if an empty one.
  void keep_alive(Session& session, Instant now);
  /// Leaves the request's `ok` to the next push. Returns false if it needs a reply of its own after all.
  static bool fold(Gateway& gateway, std::uint64_t request_id);
  /// A reply has named all that was folded.
  static void forget_folded(Gateway& gateway) { gateway.pushes.folded.reset(); }

  /// These leave only the `ended` notice to be sent. The second returns the messages that it took back.
  void close(Gateway& gateway, codec::Ending ending);
  std::vector<Message> close(Broker& broker, codec::Ending ending);
  void log(LogEntry entry) { log_.push_back(std::move(entry)); }

  Output& take_output(bool holds_pushes);
  /// `pinned_push_bytes` is what the transport has published and some subscriber has yet to take.
  void on_sent(std::size_t pinned_push_bytes, Instant now);
  std::vector<LogEntry> take_log() { return std::exchange(log_, {}); }

  /// False while unsent and pinned pushes take up --job-memory.
  [[nodiscard]] bool has_push_room() const { return unsent_push_bytes_ + pinned_push_bytes_ < max_push_bytes_; }
  [[nodiscard]] PushFlow flow() const { return flow_; }
  /// Something could be sent at once.
  [[nodiscard]] bool has_new_output() const { return has_new_output_; }
  /// Something waits for the transport to have room.
  [[nodiscard]] bool is_backed_up() const { return !gateways_.empty() || !brokers_.empty() || !has_push_room(); }
  [[nodiscard]] Broker* most_backed_up_broker();

 private:
  codec::PushWriter& push_with_room(Gateway& gateway, std::size_t more_bytes);
  codec::EventsWriter& events_with_room(Broker& broker, std::size_t more_bytes);
  void take_pushes();
  void seal(PushChannel& channel);
  static void seal(EventChannel& channel);
  void charge(EventChannel& channel, std::size_t more_bytes);
  /// Returns what the messages cost.
  std::size_t drop_sent(Session& session, Channel& channel, std::size_t count, bool has_open, Instant now);

  JobMemory& memory_;
  std::size_t max_push_bytes_;
  bool logs_pushes_;
  std::size_t unsent_push_bytes_ = 0;
  std::size_t pinned_push_bytes_ = 0;
  PushFlow flow_;
  bool has_new_output_ = false;
  LinkedList<Session, &Session::in_outbox> gateways_;
  LinkedList<Session, &Session::in_outbox> brokers_;
  /// The last messages of sessions that have ended, with their addresses.
  std::list<std::pair<std::string, Message>> last_pushes_;
  std::list<std::pair<codec::Envelope, std::vector<Message>>> last_events_;
  Output output_;
  std::vector<LogEntry> log_;
};

}  // namespace jobstream::core
