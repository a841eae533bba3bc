#include "sidecar/core/core.hpp"

#include "codec/base/marks.hpp"
#include "sidecar/core/inspect/inspect.hpp"

namespace jobstream::core {

using codec::Ending;
using codec::Role;

// Numbers start at random so that one from before a restart is unlikely to mean anything after it.
Core::Core(Config config, Random random, Instant monotonic, std::uint64_t unix_ms)
    : config_(std::move(config)),
      random_(std::move(random)),
      clock_(config_.limits.heartbeat_interval, monotonic, unix_ms),
      arrivals_(clock_, config_.silence_probe),
      outbox_(memory_, config_.limits.job_memory_bytes, config_.log_pushes),
      debug_topics_(clock_, config_.name),
      journal_(clock_, debug_topics_),
      sessions_(config_.limits, clock_, arrivals_, outbox_, random_),
      backlog_(memory_),
      keys_(backlog_),
      registry_(backlog_, profiles_, config_.limits.max_workers, 1 + (random_() >> 34U)),
      leases_(clock_, backlog_, keys_, registry_, 1 + (random_() >> 12U)),
      controls_(clock_, backlog_, registry_, outbox_),
      jobs_(parts(), static_cast<codec::RunId>(random_())),
      scheduler_(parts(), registry_, controls_, jobs_),
      roll_calls_(config_.limits, clock_, outbox_, jobs_, 1 + (random_() >> 12U)),
      started_at_(clock_.now()) {
  for (const std::string& name : config_.namespaces) sessions_.add_permanent_namespace(name);
}

void Core::advance(Instant monotonic, std::uint64_t unix_ms) {
  clock_.set(monotonic, unix_ms);
  while (const auto overdue = sessions_.next_overdue()) end(*overdue->session, overdue->ending);
  roll_calls_.on_timer();
  expire_leases();
  registry_.end_rests(clock_.now());
  controls_.on_timer();
  jobs_.on_timer();
  while (Namespace* space = sessions_.next_to_close()) close(*space);
  scheduler_.settle();
}

void Core::expire_leases() {
  while (leases_.next_deadline() <= clock_.now()) {
    Lease& lease = *leases_.next_to_expire();
    // Its result may be what is crossing, or its extension may be stuck behind that.
    if (arrivals_.was_busy_within(config_.limits.heartbeat_interval, lease.worker->gateway->connection)) {
      mark<"a deadline waits for a long request">();
      leases_.extend(lease, clock_.max_sleep());
    } else {
      mark<"a lease passes its deadline">();
      jobs_.lose(lease, Ending::deadline);
    }
  }
}

Instant::duration Core::time_to_sleep() const {
  if (outbox_.has_new_output() || debug_topics_.has_output() || scheduler_.can_dispatch()) return {};
  // Nothing announces that a full socket has room again, so it is tried every millisecond.
  const Millis longest = outbox_.is_backed_up() ? Millis(1) : clock_.max_sleep();
  const Instant wake_at =
      std::min({clock_.now() + longest, leases_.next_deadline(), registry_.next_rest_end(), controls_.next_due(),
                jobs_.next_due(), sessions_.next_due(), roll_calls_.next_due(), drain_deadline_});
  return std::max(wake_at - clock_.now(), Instant::duration());
}

codec::Welcome Core::hello(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal,
                           ConnectionId connection) {
  sessions_.check_admission(hello, draining());
  if (Session* predecessor = sessions_.predecessor_of(hello)) {
    const codec::Term term = hello.role == Role::broker ? static_cast<Broker*>(predecessor)->term : codec::no_term;
    erase_session(*predecessor, term != codec::no_term && term < hello.term ? Ending::deposed : Ending::replaced);
  }
  Session& session = sessions_.open(hello, envelope, principal);
  sessions_.note_command(session, connection);

  const Limits& limits = config_.limits;
  codec::Welcome welcome{.session = session.token,
                         .epoch = session.epoch,
                         .heartbeat = limits.heartbeat_interval,
                         .session_timeout = session.timeout,
                         .max_job_bytes = limits.max_job_bytes,
                         .max_message_bytes = limits.max_message_bytes,
                         .push = config_.push_endpoint,
                         .draining = draining(),
                         .features = session.features,
                         .sidecar = config_.name,
                         .uptime = clock_.since(started_at_)};
  if (hello.role == Role::gateway) {
    auto& gateway = static_cast<Gateway&>(session);
    welcome.topic = gateway.topic;
    controls_.gateway_started(gateway);
    const codec::Roster roster = roll_calls_.gateway_started(gateway);
    if (gateway.features.moves) welcome.roster = roster;
  }
  if (hello.role == Role::operator_ && hello.features.moves) welcome.roster = {.instance = roll_calls_.instance()};
  if (hello.role == Role::broker) {
    auto& broker = static_cast<Broker&>(session);
    Lifecycle::broker_started(broker);
    describe_remembered(*broker.record, hello.list_remembered, welcome);
    roll_calls_.broker_started(broker, hello.roster);
    controls_.broker_started(broker);
  }
  scheduler_.settle();
  return welcome;
}

void Core::on_subscription(std::string_view topic, bool subscribed) {
  debug_topics_.on_subscription(topic, subscribed);
  Gateway* gateway = sessions_.find_by_topic(topic);
  if (gateway == nullptr || gateway->subscribed == subscribed || gateway->is_disconnecting()) return;
  if (!subscribed && gateway->leases.empty()) return end(*gateway, Ending::disconnected);
  registry_.set_subscribed(*gateway, subscribed);
  if (!subscribed) return sessions_.await_last_reports(*gateway);
  outbox_.keep_alive(*gateway, clock_.now());
  roll_calls_.gateway_subscribed(*gateway);
  scheduler_.settle();
}

bool Core::is_subscribed_with_leases(std::string_view topic) const {
  const Gateway* gateway = sessions_.find_by_topic(topic);
  return gateway != nullptr && gateway->subscribed && !gateway->leases.empty();
}

std::vector<ConnectionId> Core::awaited_connections() {
  std::vector<ConnectionId> connections;
  for (const Gateway& gateway : sessions_.disconnecting()) connections.push_back(gateway.connection);
  return connections;
}

void Core::on_connection_drained(ConnectionId connection) {
  auto& gateways = sessions_.disconnecting();
  const auto gateway = std::ranges::find(gateways, connection, &Gateway::connection);
  if (gateway != gateways.end()) end(*gateway, Ending::disconnected);
}

void Core::end(Session& session, Ending ending) {
  Namespace& space = *session.space;
  const bool is_broker = session.role == Role::broker;
  erase_session(session, ending);
  if (is_broker) close_if_deserted(space, ending != Ending::bye);
  scheduler_.settle();
}

void Core::end_if(const std::function<bool(const Session&)>& condition, Ending ending) {
  // Ending one session can end others with its namespace, so each is looked up afresh.
  for (const std::string& token : sessions_.tokens_of(condition)) {
    if (Session* session = find_session(token)) end(*session, ending);
  }
}

std::size_t Core::erase_session(Session& session, Ending ending) {
  outbox_.log(LogEntry::about(session, LogEntry::Ended{session.epoch, ending}));
  ++sessions_ended_[codec::index_of(session.role)][codec::index_of(ending)];
  std::size_t removed_workers = 0;
  if (session.role == Role::gateway) {
    auto& gateway = static_cast<Gateway&>(session);
    removed_workers = registry_.remove_all(gateway);
    for (Lease* lease : gateway.leases.sorted_by(&Lease::id))
      lease->is_revoked() ? leases_.erase(*lease) : jobs_.lose(*lease, ending);
    roll_calls_.gateway_ended(gateway, ending);
    outbox_.close(gateway, ending);
  } else if (session.role == Role::broker) {
    auto& broker = static_cast<Broker&>(session);
    roll_calls_.broker_ended(broker);
    jobs_.broker_ended(broker, outbox_.close(broker, ending));
  }
  sessions_.erase(session);
  return removed_workers;
}

void Core::close_if_deserted(Namespace& space, bool may_wait) {
  if (space.permanent || !space.brokers.empty()) return;
  if (!may_wait || space.remembered_jobs == 0) return close(space);
  mark<"a namespace waits for its broker">();
  sessions_.await_broker(space);
}

void Core::close(Namespace& space) {
  mark<"a namespace closes with its last broker">();
  while (!space.sessions.empty()) erase_session(space.sessions.front(), Ending::namespace_closed);
  jobs_.forget_all(space);
  backlog_.forget_series(space);
  controls_.forget_all(space);
  sessions_.erase(space);
}

void Core::drain() {
  if (draining()) return;
  jobs_.start_draining();
  drain_deadline_ = clock_.now() + config_.limits.drain_timeout;
  return_for_drain(false);
}

void Core::return_for_drain(bool running_too) {
  for (const auto& [name, space] : namespaces()) {
    for (const auto& [broker_name, broker] : space.brokers) {
      for (Job* job : Lifecycle::offered_jobs(*broker)) {
        if (running_too || !jobs_.may_still_run(*job)) jobs_.give_back(*job, codec::Returned::draining);
      }
    }
  }
}

void Core::finish_drain_if_due() {
  if (!draining() || finished_) return;
  const bool quiet =
      !has_results_in_transit_ && memory_.offered_bytes + memory_.receipts_bytes + memory_.events_bytes == 0;
  if (!quiet && clock_.now() < drain_deadline_) return;
  if (!quiet) mark<"a drain times out">();
  return_for_drain(true);
  for (auto& [name, space] : sessions_.namespaces()) {
    while (!space.sessions.empty()) erase_session(space.sessions.front(), Ending::shutdown);
  }
  finished_ = true;
}

Output& Core::take_output(bool holds_pushes) {
  Output& output = outbox_.take_output(holds_pushes);
  output.copies.clear();
  if (debug_topics_.has_output()) output.copies = debug_topics_.take_output();
  return output;
}

void Core::on_sent(const Output& output, std::size_t pinned_push_bytes) {
  outbox_.on_sent(pinned_push_bytes, clock_.now());
  for (const Output::Events& events : output.events) {
    if (events.broker != nullptr && events.connection_gone) end(*events.broker, Ending::disconnected);
  }

  // Results can outgrow their jobs. The margin spares a broker that reads them as fast as they come.
  const Limits& limits = config_.limits;
  const std::size_t margin_bytes = 8 * mebibyte + limits.max_job_bytes;
  while (memory_.total_bytes() > limits.job_memory_bytes + margin_bytes && memory_.events_bytes > margin_bytes) {
    end(*outbox_.most_backed_up_broker(), Ending::slow);
  }
  finish_drain_if_due();
}

Sample Core::sample() const {
  Sample sample{.namespaces = {},
                .sessions_ended = sessions_ended_,
                .job_memory_bytes = memory_.total_bytes(),
                .job_memory_limit_bytes = config_.limits.job_memory_bytes,
                .draining = draining()};
  for (const auto& [name, space] : namespaces()) sample.namespaces.push_back(sample_of(space, clock_));
  return sample;
}

}  // namespace jobstream::core
