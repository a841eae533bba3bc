#include "sidecar/activator/lanes.hpp"

#include "codec/base/key_view.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::activator {
namespace {

constexpr std::size_t job_overhead_bytes = 384;
constexpr std::size_t lane_overhead_bytes = 384;
constexpr std::size_t queue_overhead_bytes = 2 * PageStore::page_bytes;
/// More than one, so that a lane grows back to its share.
constexpr std::size_t max_admitted_for_each_end = 2;

/// No label has a control character, so these keep the parts apart.
std::string lane_name_of(const Offer& offer) {
  return offer.job_type + '\n' + std::to_string(offer.priority) +
         (offer.concurrency_key.empty() ? '\t' + offer.tenant : '\n' + offer.concurrency_key);
}

std::size_t payload_bytes_of(const Offer& offer) {
  return offer.key.text().size() + offer.concurrency_key.size() + offer.headers.view().msgpack().size() +
         offer.variables.view().msgpack().size();
}

/// Has what a job file and `--again` can set.
codec::Buffer to_record(const Offer& offer) {
  codec::Buffer record;
  codec::Writer writer(record);
  writer.array(9).put(codec::KeyView::of(offer.key)).put(offer.job_type).put(offer.tenant);
  writer.put(codec::Packed{offer.headers.view().msgpack()}).put(codec::Packed{offer.variables.view().msgpack()});
  writer.put(offer.again).put(offer.priority).put(offer.concurrency_key).put(offer.concurrency_limit);
  return record;
}

Offer from_record(std::string_view record) {
  const std::vector<Value> parts = Value(record).items();
  const bool has_text_key = parts[0].kind() == Value::Kind::string;
  return {.key = has_text_key ? Key(parts[0].as<std::string>()) : Key(parts[0].as<std::uint64_t>()),
          .job_type = parts[1].as<std::string>(),
          .tenant = parts[2].as<std::string>(),
          .headers = Variables(parts[3]),
          .variables = Variables(parts[4]),
          .again = parts[5].as<bool>(),
          .priority = parts[6].as<std::int32_t>(),
          .concurrency_key = parts[7].as<std::string>(),
          .concurrency_limit = parts[8].as<std::uint32_t>()};
}

std::size_t lane_bytes(const std::string& name) { return lane_overhead_bytes + 2 * name.size(); }

}  // namespace

std::optional<Lanes::Place> Lanes::add(const Offer& offer) {
  const auto [entry, is_new] = lanes_.try_emplace(lane_name_of(offer));
  auto& [name, lane] = *entry;
  if (is_new) estimated_bytes_ += lane_bytes(name);
  if (!lane.deferred) {
    if (has_room(lane)) return admit(offer, *entry);
    lane.deferred = std::make_unique<PageQueue>(pages_);
    estimated_bytes_ += queue_overhead_bytes;
  }
  lane.deferred->push(to_record(offer).view());
  return std::nullopt;
}

std::vector<Lanes::Admitted> Lanes::leave(Place place) {
  auto& [name, lane] = *place.lane;
  --lane.admitted_jobs;
  lane.payload_bytes -= place.payload_bytes;
  estimated_bytes_ -= job_overhead_bytes + place.payload_bytes;

  std::vector<Admitted> next;
  while (lane.deferred && has_room(lane) && next.size() < max_admitted_for_each_end) {
    Offer offer = from_record(lane.deferred->pop());
    const Place taken = admit(offer, *place.lane);
    next.push_back({std::move(offer), taken});
    if (!lane.deferred->empty()) continue;
    lane.deferred.reset();
    estimated_bytes_ -= queue_overhead_bytes;
  }
  if (lane.admitted_jobs == 0) {
    estimated_bytes_ -= lane_bytes(name);
    lanes_.erase(lanes_.find(name));
  }
  return next;
}

bool Lanes::is_full() const {
  return memory_bytes() >= limits_.memory_bytes || pages_.file_bytes() >= limits_.file_bytes;
}

bool Lanes::has_room(const Lane& lane) const {
  const Share& share = memory_bytes() < limits_.memory_bytes / 2 ? limits_.share : limits_.reduced_share;
  return lane.admitted_jobs < share.jobs && lane.payload_bytes < share.payload_bytes;
}

Lanes::Place Lanes::admit(const Offer& offer, NamedLane& lane) {
  const Place place{&lane, payload_bytes_of(offer)};
  ++lane.second.admitted_jobs;
  lane.second.payload_bytes += place.payload_bytes;
  estimated_bytes_ += job_overhead_bytes + place.payload_bytes;
  return place;
}

}  // namespace jobstream::activator
