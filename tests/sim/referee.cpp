#include "tests/sim/referee.hpp"

namespace jobstream::sim {
namespace {

using codec::EventKind;
using codec::Op;

bool is_final(const codec::Event& event) {
  return event.kind != EventKind::activated && event.kind != EventKind::requeued;
}

std::uint64_t run_of(std::string_view variables) {
  return variables.empty() ? 0 : Value(variables)["run"].as<std::uint64_t>();
}

}  // namespace

void Referee::before_request(std::string_view body) {
  const codec::Request request = codec::read_request(body);
  check(!request.refusal, "the clients send only valid requests");
  const core::Session* session = core_.find_session(request.session.value_or(""));
  if (session == nullptr) return;
  if (const auto* offers = std::get_if<codec::List<codec::OfferedJob>>(&request.arguments)) {
    offers->for_each([&](const codec::OfferedJob& job) {
      check(open_keys_[session->epoch].insert(job.key.to_key()).second,
            "a broker offers a key again only after its final event");
    });
  }
  if (request.op == Op::complete || request.op == Op::fail || request.op == Op::release) {
    before_reports(static_cast<const core::Gateway&>(*session), request);
  }
}

void Referee::before_reports(const core::Gateway& gateway, const codec::Request& request) {
  std::get<codec::List<codec::Report>>(request.arguments).for_each([&](const codec::Report& report) {
    const bool first_word = dead_leases_.insert(report.lease).second;
    const core::Lease* lease = gateway.leases.find({report.lease});
    if (lease == nullptr || lease->revoked()) return;
    check(first_word, "a lease that was revoked or reported is never good again");
    if (request.op != Op::release) {
      honest_runs_.emplace(run_of(report.variables),
                           lease->job != nullptr ? lease->job->key().to_key() : lease->remnant->id->second);
    }
  });
}

void Referee::on_activation(const core::Lease& lease) const {
  const core::Worker& worker = *lease.worker;
  check(worker.taken <= worker.capacity, "a push never takes a worker over its capacity");
  check(worker.gateway->subscribed && !core_.draining(), "nothing is pushed before the subscription, or in a drain");
  check(worker.stream->profile->serves(lease.job->queue->type->name, lease.job->queue->tenant).has_value(),
        "a job goes to a worker that serves it");
  check(!lease.last_attempt || worker.gateway->last_attempts_running == 1,
        "a gateway is pushed one last attempt at a time");
}

void Referee::on_events(const codec::Incoming& message) {
  check(message.seq == ++last_seqs_[std::string(message.epoch)], "events messages are numbered without a gap");
  const auto open = open_keys_.find(message.epoch);
  for (const codec::Event& event : message.events) {
    // A shutdown sends its last events after the session has ended.
    if (is_final(event) && !core_.finished()) {
      check(open != open_keys_.end() && open->second.erase(event.key.to_key()) == 1,
            "each offer of a session gets one final event, not two");
    }
    if (event.kind != EventKind::completed && event.kind != EventKind::failed) continue;
    const auto [first, last] = honest_runs_.equal_range(run_of(event.variables));
    const auto honest = std::find_if(first, last, [&](const auto& run) { return run.second == event.key.to_key(); });
    check(honest != last, "no stale result is accepted");
    honest_runs_.erase(honest);
  }
}

void Referee::on_push(const std::string& topic, std::string_view body) {
  codec::Push push;
  codec::read_push(body, push);
  check(push.seq == ++last_seqs_[topic], "pushes are numbered without a gap");
  for (const codec::PushedJob& job : push.jobs)
    check(pushed_leases_.insert(job.lease).second, "a lease is never repeated");
  dead_leases_.insert(push.revoked.begin(), push.revoked.end());
}

void Referee::check_nothing_lost() const {
  codec::Incoming unsent;
  for (const auto& [name, space] : core_.namespaces()) {
    for (const auto& [broker_name, broker] : space.brokers) {
      std::size_t accounted_for = broker->jobs.size();
      for (const core::EventBatch& batch : broker->events.batches) {
        codec::read_incoming(batch.writer.message().view(), unsent);
        accounted_for += static_cast<std::size_t>(std::ranges::count_if(unsent.events, is_final));
      }
      const auto open = open_keys_.find(broker->epoch);
      check(accounted_for == (open == open_keys_.end() ? 0 : open->second.size()), "no job is lost");
    }
  }
}

}  // namespace jobstream::sim
