#include "tests/sidecar/core_rig.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <sstream>

#include "codec/msgpack/json.hpp"
#include "tests/sim/audit.hpp"

namespace jobstream::test {
namespace {

std::string and_then(const std::string& fields) { return fields.empty() ? "" : ',' + fields; }

}  // namespace

std::string json_field(const codec::Roster& roster) {
  return fmt::format(R"("roster":{{"instance":{},"version":{},"digest":{}}})", roster.instance, roster.version,
                     roster.digest);
}

CoreRig::CoreRig(const core::Limits& limits, std::uint64_t seed)
    : core_({.limits = limits,
             .push_endpoint = "push",
             .name = "rig",
             .silence_probe = [this](core::ConnectionId connection) { return silence_of(connection); }},
            std::mt19937_64(seed), now_, 0),
      service_(core_, access_) {}

CoreRig::Peer& CoreRig::greet(const std::string& role, const std::string& name, const std::string& fields) {
  Peer& peer = peers_.emplace_back();
  peer.rig_ = this;
  peer.connection_ = static_cast<core::ConnectionId>(peers_.size());
  peer.route_ = std::to_string(peers_.size());
  peer.send("hello", fmt::format(R"("version":1,"role":"{}","name":"{}"{})", role, name, and_then(fields)));
  return peer;
}

CoreRig::Peer& CoreRig::join(const std::string& role, const std::string& name, const std::string& fields) {
  Peer& peer = greet(role, name, fields);
  peer.welcome_ = codec::read_welcome(Variables::from_json(peer.last_reply_).view());
  return peer;
}

std::string CoreRig::refusal_of_hello(const std::string& role, const std::string& name, const std::string& fields) {
  return greet(role, name, fields).last_reply_;
}

CoreRig::Peer& CoreRig::gateway(const std::string& name, const std::string& fields) {
  Peer& peer = join("gateway", name, fields);
  peer.subscribe();
  return peer;
}

void CoreRig::pass(Millis time) {
  for (const Instant end = now_ + time; now_ < end;) {
    now_ = std::min(end, now_ + core_.time_to_sleep());
    core_.advance(now_, unix_ms());
    for (const Peer& peer : peers_) {
      core::Session* session = core_.find_session(peer.welcome_.session);
      if (session != nullptr && peer.heartbeats) session->heard_at = core_.clock().now();
    }
    flush();
  }
}

void CoreRig::stall(Millis time) {
  now_ += time;
  core_.advance(now_, unix_ms());
  flush();
}

Millis CoreRig::silence_of(core::ConnectionId connection) const {
  return core_.clock().since(std::ranges::find(peers_, connection, &Peer::connection_)->last_byte_at_);
}

void CoreRig::flush() {
  // The second sends what the first one's end of a session or a drain has left.
  service_.flush(*this, holds_pushes);
  service_.flush(*this, holds_pushes);
  sim::audit(core_);
}

CoreRig::Delivery CoreRig::send(const codec::Envelope& envelope, codec::Buffer& body, Traffic traffic) {
  const auto peer = std::ranges::find(peers_, envelope.front(), &Peer::route_);
  if (peer == peers_.end()) return Delivery::gone;
  if (!peer->reads && traffic == Traffic::events) return Delivery::no_room;
  codec::Incoming message;
  codec::read_incoming(body.view(), message);
  if (message.kind == codec::Incoming::Kind::error)
    peer->last_reply_ = fmt::format("{}: {}", message.code, message.message);
  if (message.kind == codec::Incoming::Kind::ok) {
    const std::string json = message.body.to_json();
    peer->last_reply_ = json == R"({"op":"ok"})" ? "{}" : '{' + json.substr(std::string_view(R"({"op":"ok",)").size());
  }
  for (const codec::Event& event : message.events) {
    peer->note(
        fmt::format("{}:{}", event.key.number, event.reason.empty() ? codec::name_of(event.kind) : event.reason));
  }
  if (message.kind == codec::Incoming::Kind::events && !(message.events.empty() && message.controls.empty()))
    peer->last_message = message.body.to_json();
  if (message.roster) peer->roster_ = message.roster;
  if (!message.ended.empty()) peer->note(fmt::format("ended:{}", message.ended));
  return Delivery::sent;
}

bool CoreRig::publish(const std::string& topic, codec::Buffer& body, std::uint64_t /*maybe_unread*/) {
  Peer& peer = *std::ranges::find_if(peers_, [&](const Peer& each) { return each.welcome_.topic == topic; });
  codec::Push push;
  codec::read_push(body.view(), push);
  ++peer.push_count;
  if (push.folded) peer.note(fmt::format("folded:{}-{}", push.folded->first_id, push.folded->last_id));
  if (!push.jobs.empty()) peer.last_message = Value(body.view()).to_json();
  for (const codec::PushedJob& job : push.jobs) {
    peer.lease_by_key_[job.key.number] = job.lease;
    peer.note(std::to_string(job.key.number) + (job.attempt > 1 ? '#' + std::to_string(job.attempt) : ""));
  }
  for (const auto& [key, lease] : peer.lease_by_key_) {
    if (std::ranges::count(push.revoked, lease) > 0) peer.note(fmt::format("revoked:{}", key));
    for (std::size_t state = 0; state < push.results.size(); ++state) {
      if (std::ranges::count(push.results.at(state), lease) > 0)
        peer.note(fmt::format("{}:{}", codec::names<codec::ResultState>.at(state), key));
    }
  }
  for (const codec::Announcement& announcement : push.announcements) {
    if (announcement.call != 0) peer.calls_.push_back(announcement.call);
  }
  if (push.roster) peer.roster_ = push.roster;
  if (!push.ended.empty()) peer.note(fmt::format("ended:{}", push.ended));
  return true;
}

std::string CoreRig::Peer::send(const std::string& op, const std::string& fields, const std::string& worker_id) {
  const auto body =
      codec::json_to_msgpack(fmt::format(R"({{"op":"{}","session":"{}"{}}})", op, welcome_.session, and_then(fields)));
  last_reply_.clear();
  rig_->service_.handle({route_, worker_id}, body.view(), "local", connection_);
  rig_->flush();
  return last_reply_;
}

std::string CoreRig::Peer::add(const std::string& worker_id, int capacity, const std::string& properties) {
  return send("add_worker",
              fmt::format(R"("job_type":"pay","capacity":{},"properties":{{"lease_ms":60000{}}})", capacity,
                          and_then(properties)),
              worker_id);
}

void CoreRig::Peer::subscribe() {
  rig_->core_.on_subscription(welcome_.topic, true);
  rig_->flush();
}

void CoreRig::Peer::unsubscribe() {
  rig_->core_.on_subscription(welcome_.topic, false);
  rig_->flush();
}

void CoreRig::Peer::disconnect() {
  route_ = "gone";
  rig_->core_.on_subscription(welcome_.topic, false);
  rig_->core_.on_connection_drained(connection_);
  rig_->flush();
}

void CoreRig::Peer::offer(const std::vector<int>& keys, const std::string& fields) {
  const char* job_type = fields.find("job_type") == std::string::npos ? R"(,"job_type":"pay")" : "";
  std::string jobs;
  for (const int key : keys)
    jobs += fmt::format(R"({}{{"key":{}{}{}}})", jobs.empty() ? "" : ",", key, job_type, and_then(fields));
  if (send("offer", R"("jobs":[)" + jobs + ']') != "{}") throw std::runtime_error(last_reply_);
}

void CoreRig::Peer::answer(const std::optional<codec::Roster>& roster) {
  for (const std::uint64_t call : std::exchange(calls_, {}))
    send("answer", fmt::format(R"("calls":[{{"call":{}{}}}])", call, and_then(roster ? json_field(*roster) : "")));
}

bool CoreRig::Peer::report(const std::string& op, int key, const std::string& fields) {
  return send(op, fmt::format(R"("jobs":[{{"lease":{}{}}}])", lease_of(key), and_then(fields)))
      .starts_with(R"({"stale":[])");
}

std::string CoreRig::Peer::complete_all() {
  std::vector<std::string> done;
  while (!news_.empty()) {
    std::istringstream pushed(news());
    for (std::string job; pushed >> job; done.push_back(job)) report("complete", std::stoi(job));
  }
  return fmt::format("{}", fmt::join(done, " "));
}

bool CoreRig::Peer::reclaim(int key, const std::string& fields) {
  const auto reply = Variables::from_json(
      send("reclaim", fmt::format(R"("jobs":[{{"broker":"b","key":{}{}}}])", key, and_then(fields))));
  const Value lease = reply["leases"].items().at(0);
  if (lease.kind() == Value::Kind::nil) return false;
  lease_by_key_[static_cast<std::uint64_t>(key)] = lease.as<std::uint64_t>();
  return true;
}

}  // namespace jobstream::test
