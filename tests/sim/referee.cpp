#include "tests/sim/referee.hpp"

namespace jobstream::sim {
namespace {

using codec::EventKind;
using codec::Op;

bool is_final(const codec::Event& event) {
  return event.kind != EventKind::activated && event.kind != EventKind::requeued && event.kind != EventKind::progress;
}

std::uint64_t execution_of(std::string_view variables) {
  return variables.empty() ? 0 : Value(variables)["execution"].as<std::uint64_t>();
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
      cancelled_at_.erase({session->name, job.key.to_key()});
    });
  }
  if (const auto* keys = std::get_if<codec::List<codec::KeyView>>(&request.arguments)) {
    keys->for_each([&](codec::KeyView key) { cancelled_at_[{session->name, key.to_key()}] = core_.clock().now(); });
  }
  if (const auto* leaders = std::get_if<codec::List<codec::Leader>>(&request.arguments)) {
    // What a deposed leader has cancelled is the next one's to say.
    leaders->for_each([&](const codec::Leader& leader) {
      std::erase_if(cancelled_at_, [&](const auto& entry) { return entry.first.first == leader.broker; });
    });
  }
  if (std::holds_alternative<codec::List<codec::Report>>(request.arguments) && request.op != Op::extend &&
      request.op != Op::progress) {
    before_reports(static_cast<const core::Gateway&>(*session), request);
  }
}

void Referee::before_reports(const core::Gateway& gateway, const codec::Request& request) {
  std::get<codec::List<codec::Report>>(request.arguments).for_each([&](const codec::Report& report) {
    const bool first_word = dead_leases_.insert(report.lease).second;
    const core::Lease* lease = gateway.leases.find({report.lease});
    if (lease == nullptr || lease->is_revoked()) return;
    check(first_word, "a lease that was revoked or reported is never good again");
    if (request.op == Op::complete || request.op == Op::fail) {
      honest_executions_.emplace(execution_of(report.variables), lease->job->key().to_key());
    }
  });
}

void Referee::after_request(std::string_view body) const {
  const codec::Request request = codec::read_request(body);
  const core::Session* session = core_.find_session(request.session.value_or(""));
  const auto* offers = std::get_if<codec::List<codec::OfferedJob>>(&request.arguments);
  if (session == nullptr || offers == nullptr) return;
  offers->for_each([&](const codec::OfferedJob& offer) {
    const core::Job* job = static_cast<const core::Broker*>(session)->record->jobs.find(offer.key);
    if (offer.again || job == nullptr || !job->is_offered() || job->lease() != nullptr || job->lost_leases() > 0)
      return;
    if (!offer.concurrency_key.empty() || job->queue().type->throttle != nullptr) return;
    const bool has_free_worker =
        !job->queue().free_workers.empty() || job->queue().type->has_free_worker_for_any_tenant();
    check(job->state() == core::JobState::waiting && (!has_free_worker || !core_.has_push_room()),
          "a fresh job with a free worker goes out at once");
  });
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
    const auto [first, last] = honest_executions_.equal_range(execution_of(event.variables));
    const auto honest = std::find_if(first, last, [&](const auto& each) { return each.second == event.key.to_key(); });
    check(honest != last, "no stale result is accepted");
    // One that awaits a confirmation may go out again.
    if (event.run == codec::unknown_run) honest_executions_.erase(honest);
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
      auto accounted_for = static_cast<std::size_t>(
          std::count_if(broker->record->jobs.begin(), broker->record->jobs.end(), std::mem_fn(&core::Job::is_offered)));
      const auto count_finals = [&](const codec::Buffer& message) {
        codec::read_incoming(message.view(), unsent);
        accounted_for += static_cast<std::size_t>(std::ranges::count_if(unsent.events, is_final));
      };
      for (const core::Message& message : broker->events.sealed) count_finals(message.body);
      if (broker->events.open) count_finals(broker->events.open->message());
      const auto open = open_keys_.find(broker->epoch);
      check(accounted_for == (open == open_keys_.end() ? 0 : open->second.size()), "no job is lost");
    }
  }
}

void Referee::check_cancels() {
  // A created namespace forgets everything when it closes, so only the permanent one is checked.
  const core::Namespace& space = core_.namespaces().at("default");
  std::erase_if(cancelled_at_,
                [&](const auto& entry) { return entry.second + tombstone_lifetime_ <= core_.clock().now(); });
  for (const auto& [id, cancelled_at] : cancelled_at_) {
    const core::BrokerRecord* broker = core::find_in(space.broker_records, id.first);
    const core::Job* job = broker != nullptr ? broker->jobs.find(codec::KeyView::of(id.second)) : nullptr;
    check(job == nullptr || job->lease() == nullptr, "a cancelled job has no good lease");
  }
}

}  // namespace jobstream::sim
