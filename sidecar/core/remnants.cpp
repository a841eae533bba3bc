#include "sidecar/core/remnants.hpp"

namespace jobstream::core {

bool Remnants::any_for(const Namespace& space, std::string_view broker) {
  const auto first = space.remnants.lower_bound(RemnantOrder::View(broker, {}));
  return first != space.remnants.end() && first->first.first == broker;
}

void Remnants::add_unmatched(Namespace& space, std::string_view broker, codec::KeyView key, Lease& lease) {
  lease.remnant =
      &add(space, broker, key, {.kind = Remnant::Kind::unmatched, .lease = &lease, .provenance = lease.provenance});
}

void Remnants::add_kept(Namespace& space, std::string_view broker, const codec::Event& event, Provenance provenance,
                        Instant until) {
  codec::Buffer encoded;
  codec::write_event(encoded, event);
  kept_.add(add(space, broker, event.key,
                {.kind = Remnant::Kind::kept,
                 .event = std::string(encoded.view()),
                 .provenance = std::move(provenance),
                 .until = until}));
}

void Remnants::add_hold(Namespace& space, std::string_view broker, codec::KeyView key, Instant until) {
  holds_.add(add(space, broker, key, {.kind = Remnant::Kind::hold, .until = until}));
}

Remnant& Remnants::add(Namespace& space, std::string_view broker, codec::KeyView key, Remnant remnant) {
  // `broker` and `key` may point into the remnant that is replaced, so they are copied first.
  RemnantId id(broker, key.to_key());
  memory_.remnants_bytes += cost_bytes(broker, key, remnant.event.size());
  if (Remnant* old = find(space, broker, key)) erase(*old);

  ++space.remnants_by_kind[codec::index_of(remnant.kind)];
  auto& [stored_id, stored] = *space.remnants.emplace(std::move(id), std::move(remnant)).first;
  stored.space = &space;
  stored.id = &stored_id;
  return stored;
}

void Remnants::erase(Remnant& remnant) {
  const auto id = RemnantOrder::view(*remnant.id);
  Namespace& space = *remnant.space;
  if (remnant.lease != nullptr) remnant.lease->remnant = nullptr;
  memory_.remnants_bytes -= cost_bytes(id.first, id.second, remnant.event.size());
  --space.remnants_by_kind[codec::index_of(remnant.kind)];
  space.remnants.erase(space.remnants.find(id));
}

Remnant* Remnants::next_to_expire() {
  if (holds_.empty()) return oldest_kept();
  return kept_.empty() || holds_.front().until <= kept_.front().until ? &holds_.front() : &kept_.front();
}

std::size_t Remnants::cost_bytes(std::string_view broker, codec::KeyView key, std::size_t event_bytes) {
  constexpr std::size_t node_bytes = 64;
  return node_bytes + sizeof(RemnantId) + sizeof(Remnant) + broker.size() + key.text.size() + event_bytes;
}

}  // namespace jobstream::core
