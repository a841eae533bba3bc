#include "sidecar/core/outbox.hpp"

#include "codec/messages/replies.hpp"

namespace jobstream::core {
namespace {

/// Room for the next message, judged by the last: a busy channel seldom regrows, and an idle one holds little.
std::size_t expected_after(std::size_t sent_bytes) { return std::min(sent_bytes + sent_bytes / 4, codec::batch_bytes); }

}  // namespace

std::uint64_t Outbox::push(const Lease& lease, std::uint64_t deadline_unix_ms) {
  const Job& job = *lease.job;
  const Worker& worker = *lease.worker;
  const Profile& profile = *lease.provenance.profile;
  PushChannel& channel = worker.gateway->pushes;
  codec::PushWriter& writer = push_with_room(*worker.gateway, job.cost_bytes());

  const PushChannel::GroupId group{worker.stream->number, lease.provenance.tenant_index, job.broker->serial,
                                   deadline_unix_ms};
  if (!writer.has_group() || group != channel.group) {
    channel.group = group;
    writer.start_group({profile.job_type, job.queue->tenant, job.broker->name, profile.properties.worker_name,
                        profile.properties.lease, deadline_unix_ms});
  }
  writer.add_job({lease.id, job.key(), worker.id, job.attempt, job.headers(), job.variables()},
                 profile.properties.fetch_variables);
  if (writer.size_bytes() >= codec::batch_bytes) seal(channel);
  return channel.last_seq();
}

void Outbox::revoke(const Lease& lease) {
  push_with_room(*lease.worker->gateway, sizeof lease.id).add_revoked(lease.id);
}

codec::PushWriter& Outbox::push_with_room(Gateway& gateway, std::size_t more_bytes) {
  PushChannel& channel = gateway.pushes;
  if (channel.growing && channel.growing->size_bytes() + more_bytes > codec::batch_bytes) seal(channel);
  if (gateway.subscribed && !gateway.in_outbox.is_linked()) gateways_.push_back(gateway);
  if (channel.growing) return *channel.growing;
  return channel.growing.emplace(channel.last_seq() + 1, channel.expected_bytes);
}

void Outbox::seal(PushChannel& channel) {
  if (!channel.growing) return;
  const codec::Buffer& message = channel.whole.emplace_back(channel.growing->finish());
  channel.growing.reset();
  channel.expected_bytes = expected_after(message.size());
  unsent_push_bytes_ += message.capacity();
}

void Outbox::tell(Broker& broker, const codec::Event& event, Provenance result) {
  EventBatch& batch = batch_with_room(broker, event.variables.size() + event.error.size());
  const std::size_t before_bytes = batch.cost_bytes();
  batch.writer.add(event);
  if (result.profile) batch.results.push_back(std::move(result));
  broker.events.cost_bytes += batch.cost_bytes() - before_bytes;
  memory_.events_bytes += batch.cost_bytes() - before_bytes;
}

EventBatch& Outbox::batch_with_room(Broker& broker, std::size_t more_bytes) {
  EventChannel& channel = broker.events;
  if (channel.batches.empty() || channel.batches.back().writer.message().size() + more_bytes > codec::batch_bytes) {
    const std::uint64_t seq = channel.sent_seq + channel.batches.size() + 1;
    channel.batches.push_back({codec::EventsWriter(broker.epoch, seq, channel.expected_bytes)});
    channel.cost_bytes += channel.batches.back().cost_bytes();
    memory_.events_bytes += channel.batches.back().cost_bytes();
    if (!broker.in_outbox.is_linked()) brokers_.push_back(broker);
  }
  return channel.batches.back();
}

void Outbox::pop_batch(EventChannel& channel, std::size_t cost_bytes) {
  channel.cost_bytes -= cost_bytes;
  memory_.events_bytes -= cost_bytes;
  channel.batches.pop_front();
}

void Outbox::keep_alive(Session& session) {
  if (session.in_outbox.is_linked()) return;
  if (session.role == codec::Role::broker) batch_with_room(static_cast<Broker&>(session), 0);
  if (session.role != codec::Role::gateway) return;
  if (auto& gateway = static_cast<Gateway&>(session); gateway.subscribed) push_with_room(gateway, 0);
}

void Outbox::close(Gateway& gateway, codec::Ending ending) {
  for (const codec::Buffer& message : gateway.pushes.whole) unsent_push_bytes_ -= message.capacity();
  last_pushes_.emplace_back(gateway.topic, codec::PushWriter(gateway.pushes.sent_seq + 1, 0).finish(ending));
}

void Outbox::close(Broker& broker, codec::Ending ending) {
  EventChannel& channel = broker.events;
  while (!channel.batches.empty()) {
    const std::size_t cost_bytes = channel.batches.front().cost_bytes();
    // In a shutdown nothing can be kept for later, so this is the events' last chance.
    if (ending == codec::Ending::shutdown) {
      last_events_.emplace_back(broker.envelope, std::move(channel.batches.front().writer.message()));
      ++channel.sent_seq;
    }
    pop_batch(channel, cost_bytes);
  }
  last_events_.emplace_back(broker.envelope,
                            std::move(codec::EventsWriter(broker.epoch, channel.sent_seq + 1, 0, ending).message()));
}

void Outbox::take_unsent_results(Broker& broker, const std::function<void(const codec::Event&, Provenance)>& take) {
  codec::Incoming message;
  for (EventChannel& channel = broker.events; !channel.batches.empty();) {
    EventBatch& batch = channel.batches.front();
    codec::read_incoming(batch.writer.message().view(), message);
    auto result = batch.results.begin();
    for (const codec::Event& event : message.events) {
      if (event.kind == codec::EventKind::completed || event.kind == codec::EventKind::failed) take(event, *result++);
    }
    pop_batch(channel, batch.cost_bytes());
  }
}

void Outbox::flush_pushes(Transport& transport, Instant now) {
  for (auto& [topic, body] : last_pushes_) transport.publish(topic, body, 0);
  last_pushes_.clear();

  for (auto next = gateways_.begin(); next != gateways_.end();) {
    auto& gateway = static_cast<Gateway&>(*next++);
    PushChannel& channel = gateway.pushes;
    seal(channel);
    while (!channel.whole.empty()) {
      const std::size_t message_bytes = channel.whole.front().capacity();
      if (!transport.publish(gateway.topic, channel.whole.front(), channel.sent_seq - channel.read_seq)) break;
      unsent_push_bytes_ -= message_bytes;
      channel.whole.pop_front();
      ++channel.sent_seq;
      gateway.sent_at = now;
    }
    if (channel.whole.empty()) gateway.in_outbox.unlink();
  }
  pinned_push_bytes_ = transport.pinned_push_bytes();
}

std::vector<Broker*> Outbox::flush_events(Transport& transport, Instant now) {
  for (auto& [envelope, body] : last_events_) transport.send(envelope, body, Transport::Traffic::urgent);
  last_events_.clear();

  std::vector<Broker*> gone;
  for (auto next = brokers_.begin(); next != brokers_.end();) {
    auto& broker = static_cast<Broker&>(*next++);
    EventChannel& channel = broker.events;
    while (!channel.batches.empty()) {
      codec::Buffer& message = channel.batches.front().writer.message();
      const std::size_t cost_bytes = channel.batches.front().cost_bytes();
      channel.expected_bytes = expected_after(message.size());
      const auto delivery = transport.send(broker.envelope, message, Transport::Traffic::events);
      if (delivery == Transport::Delivery::gone) gone.push_back(&broker);
      if (delivery != Transport::Delivery::sent) break;
      pop_batch(channel, cost_bytes);
      ++channel.sent_seq;
      broker.sent_at = now;
    }
    if (channel.batches.empty()) broker.in_outbox.unlink();
  }
  return gone;
}

Broker* Outbox::most_backed_up_broker() {
  Broker* worst = nullptr;
  for (Session& session : brokers_) {
    auto& broker = static_cast<Broker&>(session);
    if (worst == nullptr || broker.events.cost_bytes > worst->events.cost_bytes) worst = &broker;
  }
  return worst;
}

}  // namespace jobstream::core
