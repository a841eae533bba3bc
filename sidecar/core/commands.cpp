// Which part of the core runs each command.
#include "codec/base/marks.hpp"
#include "sidecar/core/core.hpp"
#include "sidecar/core/dispatch/warm_up.hpp"
#include "sidecar/core/inspect/inspect.hpp"

namespace jobstream::core {
namespace {

using codec::Code;
using codec::Op;
using codec::Refusal;
using codec::Role;

std::string_view checked(std::string_view worker_id) {
  if (!codec::is_label(worker_id))
    codec::reject_field("worker_id, the envelope's last identity frame,", codec::label_rule);
  return worker_id;
}

Worker& registered(Gateway& gateway, std::string_view worker_id) {
  Worker* worker = find_in(gateway.workers, checked(worker_id));
  if (worker != nullptr && worker->stream != nullptr) return *worker;
  throw Refusal(Code::unknown_worker,
                "worker " + codec::quote(worker_id) + " is not registered; send add_worker first");
}

void check_recipient(const Gateway& gateway, std::optional<std::string_view> recipient) {
  if (recipient && *recipient != gateway.name) {
    throw Refusal(Code::forbidden, "gateway is " + codec::quote(*recipient) + ", but this session belongs to " +
                                       codec::quote(gateway.name));
  }
}

codec::Event result_of(Op op, const codec::Report& report) {
  return {.kind = op == Op::complete ? codec::EventKind::completed : codec::EventKind::failed,
          .variables = report.variables,
          .error = report.error,
          .code = report.code,
          .retry_after_ms = report.retry_after_ms};
}

/// The library does not send a job that is too large, so the sidecar knows of it only by the broker's word.
void count_too_large(Namespace& space, std::uint64_t jobs) {
  space.counters.returned[codec::index_of(codec::Returned::too_large)] += jobs;
}

}  // namespace

codec::Result Core::execute(Session& session, const codec::Request& request, std::string_view worker_id,
                            ConnectionId connection) {
  sessions_.note_command(session, connection);
  // A request without a known op carries its own refusal, which says more than this one would.
  if (request.op != Op::unknown && !may_send(session.role, request.op)) {
    throw Refusal(Code::forbidden, "the role " + std::string(codec::name_of(session.role)) + " may not send " +
                                       std::string(codec::name_of(request.op)));
  }
  if (request.refusal) throw Refusal(*request.refusal);
  // These two return views, which settling could leave dangling. So they settle first, and see what dispatch sees.
  const bool returns_views = request.op == Op::find_workers || request.op == Op::find_job;
  if (returns_views) scheduler_.settle();
  codec::Result result = run(session, request, worker_id);
  if (!returns_views) scheduler_.settle();
  return result;
}

bool Core::fold_reply(std::string_view token, const codec::Request& request) {
  Session* session = find_session(token);
  if (session == nullptr || !session->features.folding || !request.id) return false;
  if (!Outbox::fold(static_cast<Gateway&>(*session), *request.id)) return false;
  if (request.op == Op::heartbeat) return true;
  mark<"a report's reply is folded">();
  // The gateway keeps its results until it hears, and would report them again to this sidecar's successor.
  sessions_.hasten_keep_alive(*session);
  return true;
}

void Core::on_folded_in_reply(std::string_view token) const {
  if (Session* session = find_session(token)) Outbox::forget_folded(static_cast<Gateway&>(*session));
}

codec::Result Core::run(Session& session, const codec::Request& request, std::string_view worker_id) {
  const auto& arguments = request.arguments;
  switch (request.op) {
    case Op::add_worker:
    case Op::remove_worker:
    case Op::remove_workers: return change_workers(static_cast<Gateway&>(session), request, worker_id);
    case Op::complete:
    case Op::fail:
    case Op::release:
    case Op::decline:
    case Op::extend:
    case Op::progress:
      return report(static_cast<Gateway&>(session), request.op, std::get<codec::List<codec::Report>>(arguments));
    case Op::reclaim:
      return reclaim(registered(static_cast<Gateway&>(session), worker_id),
                     std::get<codec::List<codec::Claim>>(arguments));
    case Op::peek:
    case Op::pull:
      return peek_or_pull(registered(static_cast<Gateway&>(session), worker_id), request.op,
                          std::get<codec::JobCount>(arguments).count);
    case Op::answer:
      roll_calls_.answer(static_cast<Gateway&>(session), std::get<codec::List<codec::Answer>>(arguments));
      break;
    case Op::depose:
      std::get<codec::List<codec::Leader>>(arguments).for_each(
          [&](const codec::Leader& leader) { depose(*session.space, leader); });
      // Only now, because the gateway's own session goes with the namespace.
      close_if_deserted(*session.space, true);
      break;
    case Op::find_workers: return find_workers(*session.space, std::get<codec::FindWorkers>(arguments));
    case Op::find_job: {
      const codec::KeyView key = std::get<codec::FindJob>(arguments).key;
      return codec::FoundJobs{find_jobs(*session.space, key, outbox_, clock_),
                              journal_.find_recent(*session.space, key)};
    }
    case Op::control: return controls_.change(session, std::get<codec::List<codec::ControlChange>>(arguments));
    case Op::cancel_job: return cancel_job(session, std::get<codec::CancelJob>(arguments));
    case Op::evict: return evict(session, std::get<codec::Evict>(arguments));
    case Op::offer: offer(static_cast<Broker&>(session), std::get<codec::List<codec::OfferedJob>>(arguments)); break;
    case Op::cancel:
      std::get<codec::List<codec::KeyView>>(arguments).for_each([&](codec::KeyView key) {
        jobs_.cancel(*static_cast<Broker&>(session).record, key);
        jobs_.trim_tombstones();
      });
      break;
    case Op::confirm:
      std::get<codec::List<codec::Confirmation>>(arguments).for_each(
          [&](const codec::Confirmation& confirmation) { jobs_.confirm(static_cast<Broker&>(session), confirmation); });
      break;
    case Op::heartbeat:
      if (session.role == Role::gateway) outbox_.note_heartbeat();
      if (session.role == Role::broker)
        count_too_large(*session.space, std::get<codec::Heartbeat>(arguments).too_large);
      break;
    case Op::bye: end(session, codec::Ending::bye); break;
    case Op::drain:
      if (!draining()) outbox_.log(LogEntry::about(session, LogEntry::Drained{}));
      drain();
      break;
    default: break;
  }
  return {};
}

codec::Result Core::change_workers(Gateway& gateway, const codec::Request& request, std::string_view worker_id) {
  if (const auto* added = std::get_if<codec::AddWorker>(&request.arguments)) {
    check_recipient(gateway, added->gateway);
    return codec::Added{registry_.add(gateway, checked(worker_id), *added)};
  }
  const auto& removal = std::get<codec::RemoveWorker>(request.arguments);
  check_recipient(gateway, removal.gateway);
  const std::uint64_t seq = gateway.pushes.last_seq();
  if (request.op == Op::remove_workers) return codec::Removed{registry_.remove_all(gateway), seq};
  if (removal.stream) return codec::Removed{registry_.remove_stream(gateway, *removal.stream), seq};
  return codec::Removed{registry_.remove(gateway, checked(worker_id)), seq};
}

void Core::offer(Broker& broker, const codec::List<codec::OfferedJob>& offers) {
  bool any = false;
  bool any_again = false;
  const auto apply = [&](const codec::OfferedJob& job) {
    any = true;
    any_again = any_again || job.again;
    scheduler_.offer(broker, job);
  };
  offers.for_each(apply, [&](auto stretch) { warm_up(broker, stretch); });
  if (any && broker.roll_call) roll_calls_.broker_offered(broker, any_again);
}

/// `op` is complete, fail, release, decline, extend or progress.
codec::Reported Core::report(Gateway& gateway, Op op, const codec::List<codec::Report>& reports) {
  const std::size_t max_bytes = config_.limits.max_job_bytes;
  reports.for_each([&](const codec::Report& report) {
    if (report.encoded_bytes <= max_bytes || op == Op::progress) return;
    throw Refusal(Code::limit_exceeded, "the item for lease " + std::to_string(report.lease) + " is over " +
                                            std::to_string(max_bytes) +
                                            " bytes (max_job_bytes); raise --max-job-bytes");
  });

  codec::Reported reported;
  const std::size_t leases_before = gateway.leases.size();
  const auto apply = [&](const codec::Report& report) {
    Lease* lease = gateway.leases.find({report.lease});
    if (lease == nullptr) return reported.stale.push_back(report.lease);
    outbox_.note_read(*lease);
    if (lease->is_revoked()) {
      reported.stale.push_back(report.lease);
      if (op != Op::extend && op != Op::progress) leases_.erase(*lease);
    } else if (op == Op::extend) {
      leases_.extend(*lease, report.extension);
    } else if (op == Op::progress) {
      jobs_.note_progress(*lease, report.variables);
    } else if (op == Op::release) {
      jobs_.lose(*lease, codec::Ending::released);
    } else if (op == Op::decline) {
      decline(*lease);
    } else {
      const Handover handover = jobs_.finish(*lease, result_of(op, report));
      if (handover != Handover::delivered && gateway.features.confirmations)
        (handover == Handover::kept ? reported.kept : reported.unconfirmed).push_back(report.lease);
    }
    // Now, while the key's next job is in the cache.
    keys_.balance();
  };
  reports.for_each(apply, [&](auto stretch) { warm_up(gateway, stretch); });
  gateway.space->counters.stale_reports += reported.stale.size();
  if (gateway.is_disconnecting() && gateway.leases.size() < leases_before) {
    mark<"a report counts after its gateway's subscription has ended">();
    sessions_.await_last_reports(gateway);
  }
  return reported;
}

void Core::decline(Lease& lease) {
  // A job that never started does not count towards a rate.
  Throttle* throttle = lease.job->is_offered() ? lease.job->queue().type->throttle : nullptr;
  if (throttle != nullptr && lease.push_seq != 0) controls_.on_declined(*throttle, lease.started_at);
  jobs_.decline(lease);
}

codec::Reclaimed Core::reclaim(Worker& worker, const codec::List<codec::Claim>& claims) {
  codec::Reclaimed reclaimed;
  claims.for_each([&](const codec::Claim& claim) { reclaimed.leases.push_back(scheduler_.reclaim(worker, claim)); });
  return reclaimed;
}

codec::Result Core::peek_or_pull(Worker& worker, Op op, std::uint32_t count) {
  if (op == Op::pull) {
    scheduler_.pull(worker, count);
    return codec::Pulled{worker.gateway->pushes.last_seq()};
  }
  codec::Peeked peeked;
  for (const Job* job : scheduler_.peek(worker, count)) {
    peeked.waiting.push_back(clock_.since(job->offered_at()));
    peeked.priorities.push_back(job->priority());
  }
  return peeked;
}

void Core::depose(Namespace& space, const codec::Leader& leader) {
  const BrokerRecord* record = find_in(space.broker_records, leader.broker);
  if (record == nullptr || record->term == codec::no_term || record->term >= leader.term) return;
  if (record->session != nullptr) {
    mark<"a gateway deposes a leader">();
    sessions_.note_deposal(*record->session, leader.term);
    erase_session(*record->session, codec::Ending::deposed);
  }
  // The record may have gone with the session.
  if (BrokerRecord* left = find_in(space.broker_records, leader.broker)) jobs_.forget_idle(*left);
}

codec::Evicted Core::evict(const Session& sender, const codec::Evict& request) {
  Gateway* gateway = find_in(sender.space->gateways, request.gateway);
  if (gateway == nullptr || (request.epoch && *request.epoch != gateway->epoch)) return {};
  outbox_.log(LogEntry::about(sender, LogEntry::Evicted{gateway->name}));
  return {true, erase_session(*gateway, codec::Ending::evicted)};
}

codec::Cancelled Core::cancel_job(const Session& sender, const codec::CancelJob& request) {
  BrokerRecord* broker = find_in(sender.space->broker_records, request.broker);
  if (broker == nullptr || !jobs_.cancel_for_operator(*broker, request.key)) return {};
  outbox_.log(LogEntry::about(sender, LogEntry::Cancelled{broker->name, request.key.to_key()}));
  return {true};
}

}  // namespace jobstream::core
