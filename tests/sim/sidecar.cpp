#include "tests/sim/sidecar.hpp"

#include "tests/sim/audit.hpp"

namespace jobstream::sim {

using namespace std::chrono_literals;

namespace {

/// The request as it counts between two peers of which one is of the first release.
std::string as_released(const std::string& body) {
  const codec::Request request = codec::read_request(body);
  const auto* original = std::get_if<codec::Hello>(&request.arguments);
  check(request.op <= codec::Op::drain, "a released peer is sent no new command");
  if (original == nullptr) return body;
  codec::Hello hello = *original;
  hello.features = {};
  hello.term = codec::no_term;
  hello.roster.reset();
  return std::string(codec::draft_hello(hello).finish(request.id.value_or(0), {}).view());
}

}  // namespace

void Sidecar::start() {
  if (alive()) return;
  ++life_;
  const auto probe = [this](core::ConnectionId connection) { return silence_of(connection); };
  process_ = std::make_unique<Process>(limits_, name(), probe, world());
  if (is_watched) process_->core.on_subscription("events/", true);
  wake();
}

void Sidecar::kill() {
  process_.reset();
  for (const LinkRef& link : network_.open_links()) {
    if (link->sidecar == this) network_.close(link, world().one_in(2));
  }
}

void Sidecar::receive(const LinkRef& link, Packet packet) {
  process_->inbox.emplace_back([this, link, received = std::move(packet)] { handle(link, received); });
  wake_at(world().now() + world().up_to(100us));
}

void Sidecar::post(std::function<void(core::Core&)> command) {
  if (!alive()) return;
  process_->inbox.emplace_back([this, run = std::move(command)] { run(process_->core); });
  wake();
}

void Sidecar::crowd_out(const std::string& gateway, Millis duration) {
  post([this, gateway, duration](core::Core& core) {
    core.end_if([&](const core::Session& session) { return session.name == gateway; }, codec::Ending::evicted);
    const codec::Hello hello{
        .role = codec::Role::gateway, .name = "stranger", .space = "default", .session_timeout = duration};
    const std::string token = core.hello(hello, {"stranger"}, "local").session;
    while (core.worker_count() < limits_.max_workers) {
      const codec::Buffer body = codec::draft_add_worker({"idle", Properties()}, 1).finish(1, token);
      process_->service.handle({"stranger", std::to_string(core.worker_count())}, body.view(), "local");
    }
  });
}

void Sidecar::operate(codec::RequestDraft request) {
  const codec::Hello hello{.role = codec::Role::operator_, .name = "operator"};
  const std::string token = process_->core.hello(hello, {"operator"}, "local").session;
  const codec::Buffer body = request.finish(1, token);
  world().narrate("an operator to " + name() + ": " + Value(body.view()).to_json());
  execute({"operator"}, body.view(), "operator", 0);
}

void Sidecar::set_control(const Control& control, std::optional<Millis> duration) {
  if (is_released) return;
  post([this, control, duration](core::Core& /*core*/) {
    codec::RequestDraft request(codec::Op::control);
    request.start_list("controls");
    codec::Writer writer(request.add_item());
    codec::write_control(writer, control, duration);
    operate(std::move(request));
  });
}

void Sidecar::cancel_some_job(std::function<void(const std::string& broker, const Key& key)> on_cancel) {
  if (is_released) return;
  post([this, tell = std::move(on_cancel)](core::Core& core) {
    std::vector<const core::Job*> jobs;
    for (const auto& [name, broker] : core.namespaces().at("default").broker_records)
      std::ranges::copy(broker->jobs.sorted_by(&core::Job::key), std::back_inserter(jobs));
    if (jobs.empty()) return;
    const core::Job& job = *jobs[world().between(0, jobs.size() - 1)];
    tell(job.broker().name, job.key().to_key());
    operate(std::move(
        codec::RequestDraft(codec::Op::cancel_job).field("broker", job.broker().name).field("key", job.key())));
  });
}

std::optional<Millis> Sidecar::silence_of(core::ConnectionId connection) const {
  const auto route = process_->routes.find("c" + std::to_string(connection));
  return is_released || route == process_->routes.end() ? std::nullopt : network_.up_silence(*route->second);
}

Instant Sidecar::turn() {
  Process& process = *process_;
  process.core.advance(world().now(), world().elapsed_ms());
  for (const auto& input : std::exchange(process.inbox, {})) input();
  for (const core::ConnectionId connection : process.core.awaited_connections()) {
    if (process.closed_connections.contains(connection)) process.core.on_connection_drained(connection);
  }
  // The server holds its pushes while it is behind with them.
  const bool holds_pushes = world().one_in(8);
  process.service.flush(*this, holds_pushes);
  audit(process.core);
  process.referee.check_nothing_lost();
  process.referee.check_cancels();
  if (!process.core.finished()) return world().now() + process.core.time_to_sleep();

  process.service.flush(*this);
  kill();
  world().after(world().up_to(1s), [this] { start(); });
  return never;
}

void Sidecar::handle(const LinkRef& link, const Packet& packet) {
  Process& process = *process_;
  if (packet.kind == Packet::Kind::subscribe) {
    process.subscribers[packet.address] = link;
    process.core.on_subscription(packet.address, true);
  } else if (packet.kind == Packet::Kind::close) {
    process.routes.erase(link->routing_id);
    process.closed_connections.insert(link->number);
    const auto subscriber =
        std::ranges::find_if(process.subscribers, [&](const auto& entry) { return entry.second == link; });
    if (subscriber != process.subscribers.end())
      process.core.on_subscription(process.subscribers.extract(subscriber).key(), false);
  } else {
    process.routes[link->routing_id] = link;
    codec::Envelope envelope{link->routing_id};
    if (!packet.address.empty()) envelope.push_back(packet.address);
    if (world().narrator)
      world().narrate(link->client->name() + " to " + name() + ": " + Value(packet.body).to_json().substr(0, 400));
    const std::string body = is_released || link->client->is_released ? as_released(packet.body) : packet.body;
    execute(envelope, body, link->client->name(), link->number);
  }
}

void Sidecar::execute(const codec::Envelope& envelope, std::string_view body, const std::string& sender,
                      core::ConnectionId connection) {
  Process& process = *process_;
  const codec::Request request = is_watched ? codec::read_request(body) : codec::Request();
  if (SteeringReferee::must_catch_up_for(request)) process.service.flush(*this);
  process.steering_referee.before_request(request, sender);
  process.referee.before_request(body);
  process.service.handle(envelope, body, "local", connection);
  process.referee.after_request(body);
  // The reply goes before the debug messages, so the referee knows the controls before it sees what they have let go.
  if (request.op == codec::Op::control) process.service.flush(*this);
}

void Sidecar::publish_copy(const std::string& /*topic*/, codec::Buffer& body) {
  process_->steering_referee.on_debug_message(Value(body.view()));
}

Sidecar::Delivery Sidecar::send(const codec::Envelope& envelope, codec::Buffer& body, Traffic traffic) {
  codec::Incoming message;
  if (is_watched && traffic == Traffic::urgent) codec::read_incoming(body.view(), message);
  if (message.kind == codec::Incoming::Kind::ok) process_->steering_referee.on_controls(message.controls);
  const auto route = process_->routes.find(envelope.front());
  if (route == process_->routes.end()) return Delivery::gone;
  if (route->second->down.size() >= window_ + (traffic == Traffic::urgent ? 100 : 0)) return Delivery::no_room;
  if (message.kind == codec::Incoming::Kind::unknown) codec::read_incoming(body.view(), message);
  if (message.kind == codec::Incoming::Kind::events) process_->referee.on_events(message);
  if (world().narrator)
    world().narrate(name() + " to " + route->second->client->name() + ": " + message.body.to_json().substr(0, 400));
  network_.send_down(route->second, {.body = std::string(body.view())});
  return Delivery::sent;
}

bool Sidecar::publish(const std::string& topic, codec::Buffer& body, std::uint64_t maybe_unread) {
  const auto subscriber = process_->subscribers.find(topic);
  const bool heard = subscriber != process_->subscribers.end();
  if (heard && std::min<std::uint64_t>(subscriber->second->down.size(), maybe_unread) >= window_) return false;
  process_->referee.on_push(topic, body.view());
  if (world().narrator) world().narrate(name() + " on " + topic + ": " + Value(body.view()).to_json().substr(0, 400));
  if (heard) network_.send_down(subscriber->second, {.body = std::string(body.view())});
  return true;
}

std::size_t Sidecar::pinned_push_bytes() const {
  std::size_t pinned_bytes = 0;
  for (const auto& [topic, link] : process_->subscribers) {
    for (const Packet& packet : link->down) pinned_bytes += packet.body.size();
  }
  return pinned_bytes;
}

}  // namespace jobstream::sim
