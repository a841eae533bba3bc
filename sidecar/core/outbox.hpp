#pragma once

#include <functional>

#include "sidecar/core/model.hpp"
#include "sidecar/core/transport.hpp"

namespace jobstream::core {

/// Numbers and batches what gateways and brokers must be told. The codec copies each job or result straight into its
/// message, so nothing here points back at a job, and a finished job is freed at once.
class Outbox {
 public:
  Outbox(JobMemory& memory, std::size_t max_push_bytes) : memory_(memory), max_push_bytes_(max_push_bytes) {}

  /// Returns the `seq` of the message that carries the job.
  std::uint64_t push(const Lease& lease, std::uint64_t deadline_unix_ms);
  void revoke(const Lease& lease);
  void tell(Broker& broker, const codec::Event& event, Provenance result = {});
  /// Makes sure that the session has a message to send, if an empty one.
  void keep_alive(Session& session);

  /// False while unsent and pinned pushes take up --job-memory.
  [[nodiscard]] bool has_push_room() const { return unsent_push_bytes_ + pinned_push_bytes_ < max_push_bytes_; }

  /// These drop what is unsent and leave the `ended` notice.
  void close(Gateway& gateway, codec::Ending ending);
  void close(Broker& broker, codec::Ending ending);
  /// Hands over the `completed` and `failed` events that are still here.
  void take_unsent_results(Broker& broker, const std::function<void(const codec::Event&, Provenance)>& take);

  void flush_pushes(Transport& transport, Instant now);
  /// Returns the brokers whose connection is gone.
  std::vector<Broker*> flush_events(Transport& transport, Instant now);

  /// Something waits for the transport to have room.
  [[nodiscard]] bool backed_up() const { return !gateways_.empty() || !brokers_.empty() || !has_push_room(); }
  [[nodiscard]] Broker* most_backed_up_broker();
  [[nodiscard]] std::size_t unsent_push_bytes() const { return unsent_push_bytes_; }

 private:
  codec::PushWriter& push_with_room(Gateway& gateway, std::size_t more_bytes);
  EventBatch& batch_with_room(Broker& broker, std::size_t more_bytes);
  void seal(PushChannel& channel);
  void pop_batch(EventChannel& channel, std::size_t cost_bytes);

  JobMemory& memory_;
  std::size_t max_push_bytes_;
  std::size_t unsent_push_bytes_ = 0;
  std::size_t pinned_push_bytes_ = 0;
  LinkedList<Session, &Session::in_outbox> gateways_;
  LinkedList<Session, &Session::in_outbox> brokers_;
  std::vector<std::pair<std::string, codec::Buffer>> last_pushes_;
  std::vector<std::pair<codec::Envelope, codec::Buffer>> last_events_;
};

}  // namespace jobstream::core
