#include "tests/sim/broker.hpp"

namespace jobstream::sim {

using namespace std::chrono_literals;

Partition::Partition(World& world, Scenario& scenario, std::string broker_name)
    : name(std::move(broker_name)), is_released(scenario.has_released_peers && world.one_in(3)) {
  confirms = !is_released && !world.one_in(3);
  if (confirms) scenario.confirming.insert(name);
  // Among released peers, a move repeats jobs as it always has.
  if (!is_released && !(scenario.gentle && scenario.has_released_peers) && !world.one_in(3)) term = 1;
  // Without stored runs, a failure whose confirmation is lost can answer the retry.
  const bool stores_runs = (scenario.gentle && (confirms || term != codec::no_term)) || world.one_in(2);

  Instant offer_at = world.now();
  for (undone = world.between(10, 120); jobs.size() < undone;) {
    const std::size_t number = jobs.size();
    const Key key = world.one_in(4) ? Key("job-" + std::to_string(number)) : Key(number);
    if (world.one_in(8)) offer_at += world.up_to(2s);
    Offer offer{key, job_types.at(world.between(0, 1)), tenants.at(world.between(0, 1))};
    offer.run = stores_runs ? 1 : 0;
    std::size_t size_bytes = world.one_in(50) ? scenario.limits.max_job_bytes : world.between(0, 600);
    if (scenario.large_inputs && world.one_in(30)) size_bytes = large_payload_bytes;
    offer.variables.set("padding", std::string(size_bytes, 'x'));
    if (scenario.steers) offer.priority = world.one_of({0, 0, 0, 1, 7, -1});
    if (scenario.steers && world.one_in(2)) {
      // Keys hold for each sidecar, so only those of one partition can be checked across the cluster.
      offer.concurrency_limit = world.one_in(3) ? 2 : 1;
      offer.concurrency_key = name + '/' + offer.job_type + '/' + std::to_string(offer.concurrency_limit);
      JobHistory& history = scenario.histories[{name, key}];
      history.concurrency_key = offer.concurrency_key;
      history.concurrency_limit = offer.concurrency_limit;
    }
    jobs[key] = {offer, offer_at};
  }
}

void Broker::start() {
  if (alive() || !leads()) return;
  // Some brokers do not store what they have offered, and rely on what the sidecar remembers.
  const bool says_again = scenario_.gentle || !world().one_in(3);
  for (auto& [key, job] : partition_.jobs) {
    if (std::exchange(job.is_open, false) && says_again) job.offer.again = true;
    if (job.times_offered > 0) job.is_fresh = false;
  }
  if (partition_.term != codec::no_term && world().one_in(2)) ++partition_.term;
  wire_ = std::make_unique<SimulatedWire>(network_, *this, sidecar_);
  session_ =
      std::make_unique<bus::BrokerSession>(setup_for(*wire_, notices_, *this, codec::Role::broker, scenario_, world()),
                                           bus::OfferTable::Limits{world().one_of<std::size_t>({4, 1000}), mebibyte},
                                           bus::BrokerOptions{partition_.term, partition_.confirms, true, true});
  for (const auto& [id, control] : partition_.controls) session_->restore(control);
  wire_->session = session_.get();
  wire_->on_send = [this](std::string_view body) { on_request(body); };
  wake();
}

void Broker::kill() {
  session_.reset();
  wire_.reset();
  notices_.clear();
  open_jobs_.clear();
  unstored_.clear();
  results_seen_.clear();
  for (const auto& [key, job] : partition_.jobs) scenario_.cancelled.erase({name(), key});
}

void Broker::on_request(std::string_view body) {
  const codec::Request request = codec::read_request(body);
  const auto* offers = std::get_if<codec::List<codec::OfferedJob>>(&request.arguments);
  if (request.op == codec::Op::hello) owed_controls_ = partition_.controls;
  if (const auto* changes = std::get_if<codec::List<codec::ControlChange>>(&request.arguments)) {
    changes->for_each([&](const codec::ControlChange& change) {
      const auto owed = owed_controls_.find(codec::id_of(change.control));
      if (owed != owed_controls_.end() && !codec::supersedes(owed->second, change.control)) owed_controls_.erase(owed);
    });
  }
  if (offers == nullptr || !leads()) return;
  check(owed_controls_.empty() || is_released || sidecar_.is_released,
        "a session has every control before its first offer");
  offers->for_each([&](const codec::OfferedJob& offer) {
    check(!std::exchange(partition_.jobs.at(offer.key.to_key()).is_fresh, false) || !offer.again,
          "a fresh job is not offered `again`, which would hold it");
  });
}

void Broker::set_control(const Control& control) {
  if (!alive() || paused || !leads()) return;
  session_->set_control(control, world().elapsed_ms());
  wake();
}

void Broker::take_updates() {
  const std::vector<bus::Update> updates = session_->take_updates();
  for (const bus::Update& update : updates) {
    if (const auto* control = std::get_if<Control>(&update.content)) {
      partition_.controls[codec::id_of(*control)] = *control;
    } else {
      const auto& [key, value] = std::get<bus::Progress>(update.content);
      check(value["job"].as<std::string>() == name() + '/' + key.to_string(), "progress belongs to its job");
    }
  }
  session_->on_updates_delivered(updates.size());
}

void Broker::leave() {
  if (!alive()) return;
  session_->leave(world().now());
  wake();
}

void Broker::cancel_one() {
  std::vector<Key> keys;
  for (const auto& [key, job] : open_jobs_) {
    if (!job.has_outcome && job.cancelled_in_life == 0) keys.push_back(key);
  }
  if (paused || !leads() || keys.empty()) return;
  const Key& key = keys[world().between(0, keys.size() - 1)];
  open_jobs_.at(key).cancelled_in_life = sidecar_.life() + (sidecar_.alive() ? 0 : 1);
  session_->cancel(key);
  wake();
}

Instant Broker::turn() {
  if (!leads()) {
    session_->advance(world().now());
    take_notices(notices_, *this, world(), scenario_, true);
    if (!session_->is_over()) return session_->next_due();
    kill();
    return never;
  }
  Instant next_offer_at = never;
  do {
    take_updates();
    for (const Outcome& outcome : session_->take_outcomes()) read(outcome);
    while (!unstored_.empty() && unstored_.begin()->first <= world().now())
      store(unstored_.extract(unstored_.begin()).mapped());
    next_offer_at = offer_due_jobs();
    session_->advance(world().now());
  } while (session_->has_outcomes());
  take_notices(notices_, *this, world(), scenario_);
  check(open_jobs_.size() - unstored_.size() == session_->pending_count(), "the broker's client loses no job");
  return std::min({next_offer_at, session_->next_due(), unstored_.empty() ? never : unstored_.begin()->first});
}

Instant Broker::offer_due_jobs() {
  Instant next_offer_at = never;
  for (auto& [key, job] : partition_.jobs) {
    if (job.done || job.is_open) continue;
    if (job.offer_at > world().now()) {
      next_offer_at = std::min(next_offer_at, job.offer_at);
      continue;
    }
    const auto stream = scenario_.gentle || world().calm || !world().one_in(10) ? std::nullopt : some_stream();
    const Admission admission = session_->offer(job.offer, stream);
    check(admission != Admission::duplicate, "a key is free again after its outcome");
    if (admission != Admission::accepted) continue;
    job.is_open = true;
    ++job.times_offered;
    open_jobs_[key] = {.targeted = stream.has_value()};
  }
  return next_offer_at;
}

std::optional<std::uint64_t> Broker::some_stream() {
  if (!sidecar_.alive()) return std::nullopt;
  std::vector<std::uint64_t> numbers{0};
  for (const auto& [name, space] : sidecar_.core().namespaces()) {
    for (const auto& [gateway_name, gateway] : space.gateways) {
      for (const core::Stream& stream : gateway->stream_order) numbers.push_back(stream.number);
    }
  }
  return numbers[world().between(0, numbers.size() - 1)];
}

void Broker::read(const Outcome& outcome) {
  const Partition::Job& job = partition_.jobs.at(outcome.key);
  const auto found = open_jobs_.find(outcome.key);
  check(found != open_jobs_.end() && !std::exchange(found->second.has_outcome, true),
        "the application sees one outcome for each offer");
  const OpenJob& open = found->second;
  const std::string& reason = outcome.reason;
  if (outcome.kind != Outcome::Kind::returned) {
    check(outcome.variables["job"].as<std::string>() == name() + '/' + outcome.key.to_string(),
          "a result belongs to its job");
    const auto execution = outcome.variables["execution"].as<std::uint64_t>();
    check(results_seen_.insert(execution).second, "a run's result reaches the application once");
    check(job.offer.run == 0 || !scenario_.histories[{name(), outcome.key}].stored_executions.contains(execution),
          "a stored failure does not answer its retry");
  } else if (reason == "too_large") {
    check(job.offer.variables.view().msgpack().size() > scenario_.limits.max_job_bytes,
          "only a large job is too large");
  } else if (reason == "cancelled" && open.cancelled_in_life == 0) {
    check(scenario_.histories[{name(), outcome.key}].was_cancelled_by_operator, "only a cancelled job is cancelled");
  } else if (reason == "cancelled") {
    if (job.times_offered == 1 && !scenario_.created_namespace && partition_.term == codec::no_term)
      scenario_.cancelled[{name(), outcome.key}] = {&sidecar_, open.cancelled_in_life};
  } else {
    const bool may_lose_attempts = !scenario_.gentle || scenario_.histories[{name(), outcome.key}].was_forfeited;
    check(reason == "attempts_exhausted" ? may_lose_attempts : open.targeted,
          "the client hides `full` and `draining`, and gentle faults use up no attempts");
  }
  unstored_.emplace(world().now() + world().up_to(world().one_of<Millis>({0ms, 5ms, 400ms})), outcome);
}

void Broker::store(const Outcome& outcome) {
  Partition::Job& job = partition_.jobs.at(outcome.key);
  JobHistory& history = scenario_.histories[{name(), outcome.key}];
  if (outcome.kind != Outcome::Kind::returned)
    history.stored_executions.insert(outcome.variables["execution"].as<std::uint64_t>());
  // The broker paces its retries, and each starts its back-off anew.
  history.recent_starts = 0;
  session_->confirm(outcome);
  open_jobs_.erase(outcome.key);
  job.is_open = false;
  job.done = outcome.kind == Outcome::Kind::completed || outcome.reason == "too_large" || outcome.reason == "cancelled";
  if (job.done) {
    --partition_.undone;
    return;
  }
  history.has_safe_result = false;
  if (job.offer.run != 0) ++job.offer.run;
  job.offer.again = false;
  job.offer.checkpoint = outcome.checkpoint;
  job.is_fresh = true;
  job.offer_at = world().now() + 1ms + world().up_to(200ms);
}

}  // namespace jobstream::sim
