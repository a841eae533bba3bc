#include "tests/sim/network.hpp"

#include "tests/sim/sidecar.hpp"

namespace jobstream::sim {

LinkRef Network::connect(Party& client, SimulatedWire& wire, Sidecar* sidecar, bool carries_pushes) {
  const bool is_refused = sidecar == nullptr || !sidecar->alive();
  const std::int64_t number = ++links_made_;
  LinkRef link =
      links_.emplace_back(std::make_shared<Link>(Link{number, "c" + std::to_string(number), carries_pushes, &client,
                                                      sidecar, is_refused ? 0 : sidecar->life(), &wire}));
  if (is_refused) close(link, true);
  return link;
}

Sidecar* Network::sidecar_at(Address address) const {
  const auto found = addresses.find(address);
  return found == addresses.end() ? nullptr : found->second;
}

Address Network::add_address(Sidecar& sidecar) {
  addresses[++last_address_] = &sidecar;
  listed_addresses.insert(last_address_);
  return last_address_;
}

void Network::send(const LinkRef& link, std::deque<Packet>& direction, Packet packet) {
  if (link->broken) return;
  world_.digest_bytes(packet.body);
  packet.due_at = world_.now() + std::chrono::microseconds(20) + world_.up_to(longest_delay_);
  if (is_slow && packet.body.size() > 16 * kibibyte) {
    constexpr std::size_t bytes_per_ms = 10;
    packet.starts_at = packet.due_at;
    for (const Packet& ahead : direction) packet.starts_at = std::max(packet.starts_at, ahead.due_at);
    packet.due_at = packet.starts_at + Millis(packet.body.size() / bytes_per_ms);
  }
  world_.at(packet.due_at, [this, link] { deliver(link); });
  direction.push_back(std::move(packet));
}

std::optional<Millis> Network::silence(const std::deque<Packet>& direction, Instant arrived_at) const {
  if (!direction.empty() && direction.front().starts_at <= world_.now()) return Millis(0);
  if (arrived_at == never) return std::nullopt;
  return std::chrono::duration_cast<Millis>(world_.now() - arrived_at);
}

void Network::close(const LinkRef& link, bool lose_packets) {
  if (lose_packets) lose_silently(*link);
  send_up(link, {Packet::Kind::close});
  send_down(link, {Packet::Kind::close});
  link->broken = true;
}

void Network::lose_silently(Link& link) {
  for (auto* direction : {&link.up, &link.down}) {
    std::erase_if(*direction, [](const Packet& packet) { return packet.kind != Packet::Kind::close; });
  }
}

void Network::deliver(const LinkRef& link) {
  Party& client = *link->client;
  Party& server = link->sidecar != nullptr ? *link->sidecar : client;
  const auto take = [this](std::deque<Packet>& direction, const Party& from, const Party& to) -> std::optional<Packet> {
    if (direction.empty() || direction.front().due_at > world_.now() || from.mute || to.deaf || to.paused)
      return std::nullopt;
    Packet packet = std::move(direction.front());
    direction.pop_front();
    return packet;
  };
  while (auto packet = take(link->up, client, server)) {
    link->up_arrived_at = world_.now();
    Sidecar* sidecar = link->sidecar;
    if (sidecar != nullptr && sidecar->alive() && sidecar->life() == link->sidecar_life)
      sidecar->receive(link, std::move(*packet));
  }
  while (const auto packet = take(link->down, server, client)) {
    link->down_arrived_at = world_.now();
    if (link->wire == nullptr) continue;
    bus::Session& session = *link->wire->session;
    if (packet->kind == Packet::Kind::close) {
      session.on_connection_fault("the connection closed", world_.now());
    } else if (link->carries_pushes) {
      session.on_push_message(packet->body, world_.now());
    } else {
      session.on_command_message(packet->body, world_.now());
    }
    client.wake();
  }
}

void Network::deliver_all() {
  for (const LinkRef& link : std::vector(links_.begin(), links_.end())) deliver(link);
}

std::vector<LinkRef> Network::open_links() {
  links_.remove_if([](const LinkRef& link) { return link->broken && link->up.empty() && link->down.empty(); });
  std::vector<LinkRef> open;
  std::ranges::copy_if(links_, std::back_inserter(open), [](const LinkRef& link) { return !link->broken; });
  return open;
}

SimulatedWire::~SimulatedWire() {
  abandon(false);
  close_abandoned();
}

void SimulatedWire::dial(codec::Buffer hello) {
  commands_ =
      network_.connect(client_, *this, neighbour_ != nullptr ? neighbour_ : network_.sidecar_at(address_), false);
  send({}, std::move(hello));
}

void SimulatedWire::send(std::string_view worker_id, codec::Buffer body) {
  if (on_send) on_send(body.view());
  network_.send_up(commands_, {Packet::Kind::message, std::string(worker_id), std::string(body.view())});
}

void SimulatedWire::subscribe(const std::string& /*push_endpoint*/, const std::string& topic) {
  pushes_ = network_.connect(client_, *this, commands_->sidecar, true);
  network_.send_up(pushes_, {Packet::Kind::subscribe, topic});
}

void SimulatedWire::abandon(bool keep_open) {
  if (keep_open) close_abandoned();
  for (const LinkRef& link : {std::exchange(commands_, nullptr), std::exchange(pushes_, nullptr)}) {
    if (!link) continue;
    link->wire = nullptr;
    keep_open ? abandoned_.push_back(link) : network_.close(link, false);
  }
}

void SimulatedWire::close_abandoned() {
  for (const LinkRef& link : std::exchange(abandoned_, {})) network_.close(link, false);
}

}  // namespace jobstream::sim
