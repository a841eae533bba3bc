// Who may send which command, and which part of the core runs it.
#include "sidecar/core/core.hpp"
#include "sidecar/core/inspect.hpp"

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

void check_recipient(const Gateway& gateway, std::optional<std::string_view> recipient) {
  if (recipient && *recipient != gateway.name) {
    throw Refusal(Code::forbidden, "gateway is " + codec::quote(*recipient) + ", but this session belongs to " +
                                       codec::quote(gateway.name));
  }
}

}  // namespace

codec::Result Core::execute(Session& session, const codec::Request& request, std::string_view worker_id) {
  session.heard_at = clock_.now();
  if (!may_send(session.role, request.op)) {
    throw Refusal(Code::forbidden, "the role " + std::string(codec::name_of(session.role)) + " may not send " +
                                       std::string(codec::name_of(request.op)));
  }
  if (request.refusal) throw Refusal(*request.refusal);
  codec::Result result = run(session, request, worker_id);
  // Those that only look return views, which settling could leave dangling.
  if (request.op != Op::find_workers && request.op != Op::find_job) scheduler_.settle();
  return result;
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
    case Op::extend:
      return scheduler_.report(static_cast<Gateway&>(session), request.op,
                               std::get<codec::List<codec::Report>>(arguments));
    case Op::reclaim:
      return scheduler_.reclaim(static_cast<Gateway&>(session), checked(worker_id),
                                std::get<codec::List<codec::Claim>>(arguments));
    case Op::find_workers: return find_workers(*session.space, std::get<codec::FindWorkers>(arguments));
    case Op::find_job: return find_jobs(*session.space, std::get<codec::FindJob>(arguments).key, clock_);
    case Op::evict: return evict(*session.space, std::get<codec::Evict>(arguments));
    case Op::offer:
      scheduler_.offer(static_cast<Broker&>(session), std::get<codec::List<codec::OfferedJob>>(arguments));
      break;
    case Op::cancel:
      scheduler_.cancel(static_cast<Broker&>(session), std::get<codec::List<codec::KeyView>>(arguments));
      break;
    case Op::bye: end(session, codec::Ending::bye); break;
    case Op::drain: drain(); break;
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

codec::Evicted Core::evict(Namespace& space, const codec::Evict& request) {
  Gateway* gateway = find_in(space.gateways, request.gateway);
  if (gateway == nullptr || (request.epoch && *request.epoch != gateway->epoch)) return {};
  return {true, erase_session(*gateway, codec::Ending::evicted)};
}

}  // namespace jobstream::core
