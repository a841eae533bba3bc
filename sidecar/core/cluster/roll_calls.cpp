#include "sidecar/core/cluster/roll_calls.hpp"

#include <boost/endian/conversion.hpp>
#include <boost/uuid/name_generator_sha1.hpp>

#include "codec/base/marks.hpp"

namespace jobstream::core {
namespace {

using codec::Roster;

/// A new roster goes to every client, so the more there are, the longer changes are gathered. This is about ten times
/// what a push costs, so a fleet that is starting or rolling leaves the sidecar time for its handshakes and its jobs.
constexpr auto roster_pause_per_client = std::chrono::microseconds(250);

/// Sidecars of different releases compare these, so it must never change.
NameHash hash_of(const Gateway& gateway) {
  const auto uuid = boost::uuids::name_generator_sha1(boost::uuids::uuid{})(gateway.name.data(), gateway.name.size());
  return boost::endian::load_big_u64(uuid.begin() + 8) % Roster::modulus;
}

std::uint64_t plus(std::uint64_t digest, NameHash hash) { return (digest + hash) % Roster::modulus; }
std::uint64_t minus(std::uint64_t digest, NameHash hash) { return (digest - hash) % Roster::modulus; }

RollCall::Tally& note(RollCall& call, const Roster& roster) {
  RollCall::Tally& tally = call.tallies[roster.instance];
  if (roster.version >= tally.roster.version) tally.roster = roster;
  return tally;
}

bool hears_announcements(const Gateway& gateway) { return gateway.features.moves && gateway.subscribed; }
bool is_announced(const Broker& broker) { return broker.term != codec::no_term || broker.roll_call; }

}  // namespace

void RollCalls::broker_started(Broker& broker, const std::optional<Roster>& roster) {
  Namespace& space = *broker.space;
  const bool is_from_here = roster && roster->instance == instance_;
  const bool is_known_here = is_from_here && !space.attendance.abandoned_calls.contains(broker.name);
  if (const auto ends_at = longest_call(broker, is_known_here)) {
    RollCall& call = broker.roll_call.emplace(RollCall{.ends_at = *ends_at, .is_known_here = is_known_here});
    for (const auto& [hash, departure] : space.attendance.gateways) call.awaited.insert(hash);
    if (roster && !is_from_here) note(call, *roster);
  }
  send_roster(broker);
  review(space);
  if (!is_announced(broker)) return;
  for (const auto& [name, gateway] : space.gateways) {
    if (hears_announcements(*gateway)) outbox_.announce(*gateway, broker);
  }
}

/// When its roll call must end, unless it needs none.
std::optional<Instant> RollCalls::longest_call(const Broker& broker, bool is_known_here) const {
  const Instant now = clock_.now();
  const bool may_lack_results = broker.features.confirmations && now < broker.space->attendance.dropped_results_until;
  if (broker.term != codec::no_term || may_lack_results) return now + limits_.reclaim_window;
  // Without a term, its jobs can only come from the sidecar that ran here before.
  if (now < young_until_ && !is_known_here) return young_until_;
  return std::nullopt;
}

void RollCalls::broker_ended(Broker& broker) {
  Attendance& attendance = broker.space->attendance;
  if (broker.roll_call && broker.roll_call->has_past() && clock_.now() < attendance.young_until)
    attendance.abandoned_calls.insert(broker.name);
  broker.roll_call.reset();
}

void RollCalls::broker_offered(Broker& broker, bool any_again) {
  RollCall& call = *broker.roll_call;
  if (any_again) {
    if (!std::exchange(call.has_again_offers, true)) review(*broker.space);
  } else if (!call.has_past() && !std::exchange(call.began_here, true)) {
    send_roster(broker);
  }
}

void RollCalls::send_roster(Broker& broker) {
  const Roster& roster = broker.space->attendance.roster;
  // Any other must keep the roster of the sidecar that it came from.
  const bool is_accounted_for = !broker.roll_call || broker.roll_call->began_here;
  if (broker.features.moves && is_accounted_for && roster.version > 0) outbox_.send_roster(broker, roster);
}

Roster RollCalls::gateway_started(const Gateway& gateway) {
  Namespace& space = *gateway.space;
  Attendance& attendance = space.attendance;
  const NameHash hash = hash_of(gateway);
  const auto [entry, is_new] = attendance.gateways.try_emplace(hash);
  if (is_new) attendance.digest = plus(attendance.digest, hash);
  if (const auto departure = std::exchange(entry->second, std::nullopt)) attendance.departures.erase(*departure);
  for (const auto& [name, broker] : space.brokers) {
    if (broker->roll_call) broker->roll_call->awaited.insert(hash);
  }
  review(space);
  return attendance.roster;
}

void RollCalls::gateway_subscribed(Gateway& gateway) {
  if (!hears_announcements(gateway)) return;
  outbox_.send_roster(gateway, gateway.space->attendance.roster);
  for (const auto& [name, broker] : gateway.space->brokers) {
    if (is_announced(*broker)) outbox_.announce(gateway, *broker);
  }
}

void RollCalls::gateway_ended(const Gateway& gateway, codec::Ending ending) {
  Namespace& space = *gateway.space;
  Attendance& attendance = space.attendance;
  const NameHash hash = hash_of(gateway);
  // One that says `bye` is done. Any other may be running jobs for as long as the longest hold.
  const Millis patience =
      ending == codec::Ending::bye ? Millis(0) : std::min(2 * gateway.timeout, limits_.reclaim_window);
  const Instant given_up_at = clock_.now() + patience;
  attendance.gateways[hash] = attendance.departures.emplace(given_up_at, hash);
  review_by(space, given_up_at);
}

void RollCalls::give_up(Namespace& space, NameHash gateway) {
  Attendance& attendance = space.attendance;
  attendance.gateways.erase(gateway);
  attendance.digest = minus(attendance.digest, gateway);
  for (const auto& [name, broker] : space.brokers) {
    if (broker->roll_call) broker->roll_call->awaited.erase(gateway);
  }
}

void RollCalls::answer(const Gateway& gateway, const codec::List<codec::Answer>& answers) {
  absl::flat_hash_map<std::uint64_t, RollCall*> calls;
  for (const auto& [name, broker] : gateway.space->brokers) {
    if (broker->roll_call) calls.emplace(broker->serial, &*broker->roll_call);
  }
  const NameHash hash = hash_of(gateway);
  answers.for_each([&](const codec::Answer& answer) {
    RollCall* call = find_in(calls, answer.call);
    if (call == nullptr || call->awaited.erase(hash) == 0) return;
    if (!answer.roster || answer.roster->instance == instance_) return;
    // A gateway answers once in each of its sessions, and counts for the first roster that it showed.
    if (!call->tallied.insert(hash).second) return;
    RollCall::Tally& tally = note(*call, *answer.roster);
    tally.digest = plus(tally.digest, hash);
  });
  review(*gateway.space);
}

bool RollCalls::is_complete(const Broker& broker) const {
  const RollCall& call = *broker.roll_call;
  if (!call.awaited.empty()) return false;
  if (clock_.now() >= broker.space->attendance.young_until) return true;
  const auto adds_up = [](const auto& entry) { return entry.second.digest == entry.second.roster.digest; };
  return (call.is_known_here || !call.tallies.empty()) && std::ranges::all_of(call.tallies, adds_up);
}

/// A young sidecar that has not accounted for a broker's gateways must not vouch for them at the next one.
std::uint64_t RollCalls::digest_to_publish(const Namespace& space) const {
  const Attendance& attendance = space.attendance;
  const auto is_calling = [](const auto& entry) {
    return entry.second->roll_call && entry.second->roll_call->has_past();
  };
  const bool is_unsure = clock_.now() < attendance.young_until &&
                         (!attendance.abandoned_calls.empty() || std::ranges::any_of(space.brokers, is_calling));
  return is_unsure ? Roster::unsure : attendance.digest;
}

void RollCalls::on_timer() {
  while (next_due() <= clock_.now()) review(reviews_.front());
}

void RollCalls::review(Namespace& space) {
  const Instant now = clock_.now();
  Attendance& attendance = space.attendance;
  space.by_review.unlink();
  now < attendance.young_until ? review_by(space, attendance.young_until) : attendance.abandoned_calls.clear();

  auto& departures = attendance.departures;
  while (!departures.empty() && departures.begin()->first <= now)
    give_up(space, departures.extract(departures.begin()).mapped());
  if (!departures.empty()) review_by(space, departures.begin()->first);

  for (const auto& [name, broker] : space.brokers) {
    if (!broker->roll_call) continue;
    if (broker->roll_call->ends_at > now && !is_complete(*broker)) {
      review_by(space, broker->roll_call->ends_at);
    } else {
      end_call(*broker);
    }
  }

  const std::uint64_t digest = digest_to_publish(space);
  if (digest == attendance.roster.digest && attendance.roster.version > 0) return;
  now < attendance.next_roster_at ? review_by(space, attendance.next_roster_at) : publish_roster(space, digest);
}

void RollCalls::review_by(Namespace& space, Instant when) {
  if (!space.by_review.is_linked() || when < space.review_at) reviews_.place(space, when);
}

void RollCalls::end_call(Broker& broker) {
  const RollCall& call = *broker.roll_call;
  if (call.ends_at <= clock_.now()) {
    mark<"a roll call runs out">();
  } else if (clock_.now() < broker.space->attendance.young_until) {
    mark<"rosters end a roll call">();
  }
  broker.roll_call.reset();
  jobs_.roll_call_ended(broker);
  broker.space->attendance.abandoned_calls.erase(broker.name);
  send_roster(broker);
}

void RollCalls::publish_roster(Namespace& space, std::uint64_t digest) {
  Attendance& attendance = space.attendance;
  attendance.roster = {instance_, attendance.roster.version + 1, digest};
  const auto clients = static_cast<std::int64_t>(space.gateways.size() + space.brokers.size());
  attendance.next_roster_at = clock_.now() + clients * roster_pause_per_client;
  for (const auto& [name, gateway] : space.gateways) {
    if (hears_announcements(*gateway)) outbox_.send_roster(*gateway, attendance.roster);
  }
  for (const auto& [name, broker] : space.brokers) send_roster(*broker);
}

}  // namespace jobstream::core
