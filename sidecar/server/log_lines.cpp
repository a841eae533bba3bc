#include "sidecar/server/log_lines.hpp"

#include <absl/time/time.h>

#include "bus/zmq/keys.hpp"

namespace jobstream::server {
namespace {

using codec::name_of;
using codec::Op;
using codec::quote;
using core::LogEntry;
using log::Level;

std::string describe_time(std::uint64_t unix_ms) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixMillis(static_cast<std::int64_t>(unix_ms)),
                          absl::UTCTimeZone());
}

std::string describe_change(const Control& control) {
  const std::string name = quote(control.name);
  switch (control.kind) {
    case Control::Kind::cordon: return (control.lifted ? "uncordoned gateway " : "cordoned gateway ") + name;
    case Control::Kind::rate:
      return control.lifted ? "removed the rate limit of job type " + name
                            : fmt::format("limited job type {} to {:.6g}/s", name, control.per_second);
    case Control::Kind::pause: break;
  }
  if (control.lifted) return "resumed job type " + name;
  return "paused job type " + name +
         (control.until_unix_ms != 0 ? " until " + describe_time(control.until_unix_ms) : "");
}

/// What someone did, or nothing if the entry is of another kind.
std::string describe_action(const LogEntry::What& what) {
  if (const auto* change = std::get_if<LogEntry::Controlled>(&what)) {
    const Control& control = change->control;
    if (!change->is_restored) return describe_change(control);
    return fmt::format("remembers that {} {} at {}", quote(control.by), describe_change(control),
                       describe_time(control.set_at_unix_ms));
  }
  if (const auto* job = std::get_if<LogEntry::Cancelled>(&what))
    return fmt::format("cancelled job {} of broker {}", codec::describe_key(job->key), job->broker);
  if (const auto* evicted = std::get_if<LogEntry::Evicted>(&what)) return "evicted gateway " + quote(evicted->gateway);
  return std::holds_alternative<LogEntry::Drained>(what) ? "asked for a drain" : "";
}

}  // namespace

std::string describe_peer(codec::Role role, std::string_view space, std::string_view name) {
  return fmt::format("{} {}/{}", name_of(role), space, name);
}

void log_command(const std::string& peer, const codec::Request& request, std::string_view worker_id,
                 const codec::Result& result) {
  const std::string_view op = name_of(request.op);
  if (const auto* added = std::get_if<codec::AddWorker>(&request.arguments)) {
    log::write(Level::debug, "{}: {} worker_id={} job_type={} capacity={} stream={}", peer, op, quote(worker_id),
               quote(added->registration.job_type), added->capacity, std::get<codec::Added>(result).stream);
  } else if (const auto* removal = std::get_if<codec::RemoveWorker>(&request.arguments)) {
    std::string target = request.op == Op::remove_worker ? " worker_id=" + quote(worker_id) : "";
    if (removal->stream) target = " job_type=" + quote(removal->stream->job_type);
    log::write(Level::debug, "{}: {}{} removed={}", peer, op, target, std::get<codec::Removed>(result).workers);
  } else if (const auto* query = std::get_if<codec::FindWorkers>(&request.arguments)) {
    log::write(Level::debug, "{}: {} job_type={}", peer, op, quote(query->job_type));
  } else if (request.op == Op::reclaim || request.op == Op::evict || request.op == Op::drain) {
    log::write(Level::debug, "{}: {}", peer, op);
  }
}

void log_entry(const LogEntry& entry) {
  const std::string peer = describe_peer(entry.role, entry.space, entry.name);
  if (const auto* ended = std::get_if<LogEntry::Ended>(&entry.what)) {
    log::write(level_for(entry.role), "{}: session {} ended ({})", peer, ended->epoch, name_of(ended->ending));
  } else if (const auto* job = std::get_if<LogEntry::Pushed>(&entry.what)) {
    log::write(Level::trace, "{}: pushed key={} job_type={} broker={} worker_id={} attempt={}", peer,
               codec::describe_key(job->key), quote(job->job_type), job->broker, quote(job->worker_id), job->attempt);
  } else if (const auto* pause = std::get_if<LogEntry::PauseEnded>(&entry.what)) {
    log::write(Level::info, "namespace {}: the pause of job type {} has run out", entry.space, quote(pause->job_type));
  } else {
    // A peer chooses its name, so only the key proves who it is.
    const std::string proof = entry.principal == bus::local_principal ? "local" : "key " + entry.principal;
    log::write(Level::info, "{} ({}): {}", peer, proof, describe_action(entry.what));
  }
}

}  // namespace jobstream::server
