#include "tests/sim/clients.hpp"

namespace jobstream::sim {

using namespace std::chrono_literals;

Broker::Broker(World& world, Network& network, Scenario& scenario, std::string name, Sidecar& sidecar)
    : Party(world, std::move(name)), network_(network), scenario_(scenario), sidecar_(sidecar) {
  Instant offer_at = world.now();
  for (undone_ = world.between(10, 120); jobs_.size() < undone_;) {
    const std::size_t number = jobs_.size();
    const Key key = world.one_in(4) ? Key("job-" + std::to_string(number)) : Key(number);
    if (world.one_in(8)) offer_at += world.up_to(2s);
    Offer offer{key, job_types.at(world.between(0, 1)), tenants.at(world.between(0, 1))};
    const std::size_t size_bytes = world.one_in(50) ? scenario.limits.max_job_bytes : world.between(0, 600);
    offer.variables.set("padding", std::string(size_bytes, 'x'));
    jobs_[key] = {offer, offer_at};
  }
}

void Broker::start() {
  if (alive()) return;
  wire_ = std::make_unique<SimulatedWire>(network_, *this, sidecar_);
  session_ =
      std::make_unique<bus::BrokerSession>(setup_for(*wire_, notices_, *this, codec::Role::broker, scenario_, world()),
                                           bus::OfferTable::Limits{world().one_of<std::size_t>({4, 1000}), mebibyte});
  wire_->session = session_.get();
  wire_->on_send = [this](std::string_view body) { on_request(body); };
  wake();
}

void Broker::kill() {
  session_.reset();
  wire_.reset();
  results_seen_.clear();
  // Some brokers do not store what they have offered, and rely on what the sidecar remembers.
  const bool says_again = scenario_.gentle || !world().one_in(3);
  for (auto& [key, job] : jobs_) {
    if (std::exchange(job.with_client, false) && says_again) job.offer.again = true;
    if (job.times_offered > 0) job.is_fresh = false;
    job.cancelled_in_life = 0;
    scenario_.cancelled.erase({name(), key});
  }
}

void Broker::on_request(std::string_view body) {
  const codec::Request request = codec::read_request(body);
  const auto* offers = std::get_if<codec::List<codec::OfferedJob>>(&request.arguments);
  if (offers == nullptr) return;
  offers->for_each([&](const codec::OfferedJob& offer) {
    check(!std::exchange(jobs_.at(offer.key.to_key()).is_fresh, false) || !offer.again,
          "a fresh job is not offered `again`, which would hold it");
  });
}

void Broker::leave() {
  session_->leave(world().now());
  wake();
}

void Broker::cancel_one() {
  std::vector<StoredJob*> open;
  for (auto& [key, job] : jobs_) {
    if (job.with_client && job.cancelled_in_life == 0) open.push_back(&job);
  }
  if (!alive() || paused || open.empty()) return;
  StoredJob& job = *open[world().between(0, open.size() - 1)];
  job.cancelled_in_life = sidecar_.life() + (sidecar_.alive() ? 0 : 1);
  session_->cancel(job.offer.key);
  wake();
}

Instant Broker::turn() {
  Instant next_offer_at = never;
  do {
    for (const Outcome& outcome : session_->take_outcomes()) on_outcome(outcome);
    next_offer_at = offer_due_jobs();
    session_->advance(world().now());
  } while (session_->has_outcomes());
  take_notices(notices_, *this, world());
  const auto with_client = std::ranges::count_if(jobs_, [](const auto& entry) { return entry.second.with_client; });
  check(static_cast<std::size_t>(with_client) == session_->pending_count(), "the broker's client loses no job");
  return std::min(next_offer_at, session_->next_due());
}

Instant Broker::offer_due_jobs() {
  Instant next_offer_at = never;
  for (auto& [key, job] : jobs_) {
    if (job.done || job.with_client) continue;
    if (job.offer_at > world().now()) {
      next_offer_at = std::min(next_offer_at, job.offer_at);
      continue;
    }
    const auto stream = scenario_.gentle || world().calm || !world().one_in(10) ? std::nullopt : some_stream();
    const Admission admission = session_->offer(job.offer, stream);
    check(admission != Admission::duplicate, "a key is free again after its outcome");
    job.with_client = admission == Admission::accepted;
    if (job.with_client) ++job.times_offered;
    job.targeted = stream.has_value();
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

void Broker::on_outcome(const Outcome& outcome) {
  StoredJob& job = jobs_.at(outcome.key);
  check(std::exchange(job.with_client, false), "the application sees one outcome for each offer");
  const std::string& reason = outcome.reason;
  if (outcome.kind != Outcome::Kind::returned) {
    check(outcome.variables["job"].as<std::string>() == name() + '/' + outcome.key.to_string(),
          "a result belongs to its job");
    check(results_seen_.insert(outcome.variables["execution"].as<std::uint64_t>()).second,
          "a run's result reaches the application once");
  } else if (reason == "too_large") {
    check(job.offer.variables.view().msgpack().size() > scenario_.limits.max_job_bytes,
          "only a large job is too large");
  } else if (reason == "cancelled") {
    check(job.cancelled_in_life > 0, "only a cancelled job is cancelled");
    if (job.times_offered == 1 && !scenario_.created_namespace)
      scenario_.cancelled[{name(), outcome.key}] = {&sidecar_, job.cancelled_in_life};
  } else {
    check(reason == "attempts_exhausted" ? !scenario_.gentle : job.targeted,
          "the client hides `full` and `draining`, and gentle faults use up no attempts");
  }
  job.done = outcome.kind == Outcome::Kind::completed || reason == "too_large" || reason == "cancelled";
  job.offer.again = false;
  job.is_fresh = true;
  job.cancelled_in_life = 0;
  job.offer_at = world().now() + 1ms + world().up_to(200ms);
  if (job.done) --undone_;
}

}  // namespace jobstream::sim
