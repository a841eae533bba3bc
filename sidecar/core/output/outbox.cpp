#include "sidecar/core/output/outbox.hpp"

namespace jobstream::core {
namespace {

/// Room for the next message, judged by the last: a busy channel seldom regrows, and an idle one takes little.
std::size_t expected_after(std::size_t sent_bytes, std::size_t limit_bytes) {
  return std::min(sent_bytes + sent_bytes / 4, limit_bytes);
}

}  // namespace

[[gnu::noinline]] LogEntry LogEntry::about(const Session& session, What what) {
  return {session.role, session.space->name, session.name, session.principal, std::move(what)};
}

std::uint64_t Outbox::push(const Lease& lease, std::uint64_t deadline_unix_ms) {
  const Job& job = *lease.job;
  const Worker& worker = *lease.worker;
  const Profile& profile = *lease.provenance.profile;
  const Broker& broker = *job.broker().session;
  PushChannel& channel = worker.gateway->pushes;
  codec::PushWriter& writer = push_with_room(*worker.gateway, job.cost_bytes());

  if (!writer.has_group() && channel.sealed.empty()) ++flow_.gateways_with_jobs;

  const PushChannel::GroupId group{worker.stream->number, job.queue().serial, broker.serial, deadline_unix_ms};
  if (!writer.has_group() || group != channel.group) {
    channel.group = group;
    writer.start_group({profile.job_type, job.queue().tenant, broker.name, profile.properties.worker_name,
                        profile.properties.lease, deadline_unix_ms,
                        worker.gateway->features.moves ? broker.term : codec::no_term});
  }
  writer.add_job({lease.id, job.key(), worker.id, job.attempt(), job.headers(), job.variables(), job.run(),
                  job.priority(), job.concurrency_key_text(), job.checkpoint()},
                 profile.properties.fetch_variables);
  if (writer.size_bytes() >= channel.limit_bytes) seal(channel);
  if (logs_pushes_) {
    log_.push_back(LogEntry::about(*worker.gateway, LogEntry::Pushed{broker.name, job.key().to_key(), profile.job_type,
                                                                     worker.id, job.attempt()}));
  }
  return channel.last_seq();
}

void Outbox::revoke(const Lease& lease) {
  push_with_room(*lease.worker->gateway, sizeof lease.id).add_revoked(lease.id);
}

bool Outbox::tell(const Namespace& space, Reporter reporter, codec::ResultState state) {
  Gateway* gateway = find_in(space.reporters, reporter.gateway);
  if (gateway != nullptr) push_with_room(*gateway, sizeof reporter.lease).add_result(state, reporter.lease);
  return gateway != nullptr;
}

void Outbox::announce(Gateway& gateway, const Broker& broker) {
  push_with_room(gateway, broker.name.size())
      .add_announcement({broker.name, broker.term, broker.roll_call ? broker.serial : 0});
}

void Outbox::send_roster(Gateway& gateway, const codec::Roster& roster) {
  push_with_room(gateway, sizeof roster).set_roster(roster);
}

void Outbox::note_read(const Lease& lease) {
  PushChannel& channel = lease.worker->gateway->pushes;
  if (lease.push_seq == channel.sent_seq && channel.read_seq < channel.sent_seq) flow_.has_answers = true;
  channel.read_seq = std::clamp(lease.push_seq, channel.read_seq, channel.sent_seq);
}

codec::PushWriter& Outbox::push_with_room(Gateway& gateway, std::size_t more_bytes) {
  PushChannel& channel = gateway.pushes;
  if (channel.open && channel.open->size_bytes() + more_bytes > channel.limit_bytes) seal(channel);
  if (gateway.subscribed && !gateway.in_outbox.is_linked()) {
    gateways_.push_back(gateway);
    ++flow_.gateways;
    has_new_output_ = true;
  }
  if (channel.open) return *channel.open;
  // A slow tap's queue is counted in messages, so large ones would let it pin all the memory for pushes.
  const bool may_be_large = gateway.features.large_pushes && pinned_push_bytes_ < max_push_bytes_ / 16;
  channel.limit_bytes = may_be_large ? codec::large_push_bytes : codec::batch_bytes;
  return channel.open.emplace(channel.last_seq() + 1, channel.expected_bytes);
}

[[gnu::noinline]] void Outbox::seal(PushChannel& channel) {
  if (!channel.open) return;
  Message& message = channel.sealed.emplace_back(Message{channel.open->finish()});
  channel.open.reset();
  if (channel.folded && !std::exchange(channel.is_folded_told, true)) codec::add_folded(message.body, *channel.folded);
  channel.expected_bytes = expected_after(message.body.size(), channel.limit_bytes);
  message.cost_bytes = message.body.capacity();
  unsent_push_bytes_ += message.cost_bytes;
}

std::string_view Outbox::tell(Broker& broker, const codec::Event& event, Provenance result) {
  EventChannel& channel = broker.events;
  codec::EventsWriter& writer = events_with_room(broker, event.variables.size() + event.error.size());
  const std::size_t before_bytes = channel.open_bytes();
  const std::string_view encoded = writer.add(event);
  if (result.profile) channel.open_results.push_back(std::move(result));
  charge(channel, channel.open_bytes() - before_bytes);
  return encoded;
}

void Outbox::send_roster(Broker& broker, const codec::Roster& roster) {
  EventChannel& channel = broker.events;
  seal(channel);
  codec::EventsWriter& writer = events_with_room(broker, 0);
  const std::size_t before_bytes = channel.open_bytes();
  writer.add_roster(roster);
  charge(channel, channel.open_bytes() - before_bytes);
}

void Outbox::send_controls(Broker& broker, std::span<const Control> controls) {
  constexpr std::size_t controls_per_message = 100;
  EventChannel& channel = broker.events;
  while (!controls.empty()) {
    const auto some = controls.first(std::min(controls.size(), controls_per_message));
    seal(channel);
    codec::EventsWriter& writer = events_with_room(broker, 0);
    const std::size_t before_bytes = channel.open_bytes();
    writer.add_controls({some.begin(), some.end()});
    charge(channel, channel.open_bytes() - before_bytes);
    controls = controls.subspan(some.size());
  }
}

codec::EventsWriter& Outbox::events_with_room(Broker& broker, std::size_t more_bytes) {
  EventChannel& channel = broker.events;
  if (channel.open && channel.open->message().size() + more_bytes <= codec::batch_bytes) return *channel.open;
  seal(channel);
  if (!broker.in_outbox.is_linked()) {
    brokers_.push_back(broker);
    has_new_output_ = true;
  }
  auto& writer =
      channel.open.emplace(broker.epoch, channel.sent_seq + channel.sealed.size() + 1, channel.expected_bytes);
  charge(channel, channel.open_bytes());
  return writer;
}

[[gnu::noinline]] void Outbox::seal(EventChannel& channel) {
  if (!channel.open) return;
  const std::size_t cost_bytes = channel.open_bytes();
  channel.expected_bytes = expected_after(channel.open->message().size(), codec::batch_bytes);
  channel.sealed.push_back({std::move(channel.open->message()), cost_bytes, std::exchange(channel.open_results, {})});
  channel.open.reset();
}

void Outbox::charge(EventChannel& channel, std::size_t more_bytes) {
  channel.cost_bytes += more_bytes;
  memory_.events_bytes += more_bytes;
}

void Outbox::keep_alive(Session& session, Instant now) {
  session.sent_at = now;
  if (session.in_outbox.is_linked()) return;
  if (session.role == codec::Role::broker) events_with_room(static_cast<Broker&>(session), 0);
  if (session.role != codec::Role::gateway) return;
  if (auto& gateway = static_cast<Gateway&>(session); gateway.subscribed) push_with_room(gateway, 0);
}

bool Outbox::fold(Gateway& gateway, std::uint64_t request_id) {
  PushChannel& channel = gateway.pushes;
  const bool is_next = !channel.folded || (request_id > 0 && channel.folded->last_id == request_id - 1);
  if (!gateway.subscribed || !is_next) return false;
  channel.folded = {channel.folded ? channel.folded->first_id : request_id, request_id};
  channel.is_folded_told = false;
  return true;
}

void Outbox::close(Gateway& gateway, codec::Ending ending) {
  for (const Message& message : gateway.pushes.sealed) unsent_push_bytes_ -= message.cost_bytes;
  codec::PushWriter notice(gateway.pushes.sent_seq + 1, 0);
  // The confirmation that ends a drain would otherwise never reach its gateway.
  if (gateway.pushes.open) notice.take_results(*gateway.pushes.open);
  codec::Buffer& body = last_pushes_.emplace_back(gateway.topic, Message{notice.finish(ending)}).second.body;
  // The message that has named them may be among the unsent.
  if (gateway.pushes.folded) codec::add_folded(body, *gateway.pushes.folded);
  has_new_output_ = true;
}

std::vector<Message> Outbox::close(Broker& broker, codec::Ending ending) {
  EventChannel& channel = broker.events;
  seal(channel);
  memory_.events_bytes -= std::exchange(channel.cost_bytes, 0);
  std::vector<Message> last;
  // In a shutdown nothing can be kept for later, so this is the events' last chance.
  if (ending == codec::Ending::shutdown) last.swap(channel.sealed);
  codec::EventsWriter notice(broker.epoch, channel.sent_seq + last.size() + 1, 0, ending);
  last.push_back({std::move(notice.message())});
  last_events_.emplace_back(broker.envelope, std::move(last));
  has_new_output_ = true;
  return std::exchange(channel.sealed, {});
}

Output& Outbox::take_output(bool holds_pushes) {
  has_new_output_ = false;
  output_.pushes.clear();
  output_.events.clear();
  for (auto& [topic, message] : last_pushes_) output_.pushes.push_back({nullptr, &topic, {&message, 1}});
  flow_.has_answers = false;
  if (!holds_pushes) take_pushes();
  for (auto& [envelope, messages] : last_events_) output_.events.push_back({nullptr, &envelope, messages});
  for (Session& session : brokers_) {
    auto& broker = static_cast<Broker&>(session);
    if (!broker.events.blocked) seal(broker.events);
    output_.events.push_back({&broker, &broker.envelope, broker.events.sealed});
  }
  return output_;
}

void Outbox::take_pushes() {
  flow_ = {};
  for (Session& session : gateways_) {
    auto& gateway = static_cast<Gateway&>(session);
    PushChannel& channel = gateway.pushes;
    if (!channel.blocked) seal(channel);
    output_.pushes.push_back({&gateway, &gateway.topic, channel.sealed, channel.sent_seq - channel.read_seq});
  }
}

void Outbox::on_sent(std::size_t pinned_push_bytes, Instant now) {
  pinned_push_bytes_ = pinned_push_bytes;
  for (const Output::Pushes& pushes : output_.pushes) {
    if (pushes.gateway == nullptr) continue;
    PushChannel& channel = pushes.gateway->pushes;
    unsent_push_bytes_ -= drop_sent(*pushes.gateway, channel, pushes.sent_count, channel.open.has_value(), now);
  }
  for (const Output::Events& events : output_.events) {
    if (events.broker == nullptr) continue;
    EventChannel& channel = events.broker->events;
    const std::size_t sent_bytes = drop_sent(*events.broker, channel, events.sent_count, channel.open.has_value(), now);
    channel.cost_bytes -= sent_bytes;
    memory_.events_bytes -= sent_bytes;
  }
  last_pushes_.clear();
  last_events_.clear();
}

std::size_t Outbox::drop_sent(Session& session, Channel& channel, std::size_t count, bool has_open, Instant now) {
  std::size_t cost_bytes = 0;
  for (const Message& message : std::span(channel.sealed).first(count)) cost_bytes += message.cost_bytes;
  channel.sealed.erase(channel.sealed.begin(), channel.sealed.begin() + static_cast<std::ptrdiff_t>(count));
  channel.sent_seq += count;
  if (count > 0) session.sent_at = now;
  channel.blocked = !channel.sealed.empty();
  if (channel.blocked) return cost_bytes;
  if (has_open) {
    has_new_output_ = true;
  } else {
    session.in_outbox.unlink();
  }
  return cost_bytes;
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
