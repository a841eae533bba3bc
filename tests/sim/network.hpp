#pragma once

#include <deque>
#include <list>
#include <memory>
#include <set>

#include "bus/session/session.hpp"
#include "tests/sim/world.hpp"

namespace jobstream::sim {

class Sidecar;
class SimulatedWire;

using Address = int;

struct Packet {
  enum class Kind : std::uint8_t { message, subscribe, close };

  Kind kind = Kind::message;
  /// A worker ID, or a topic.
  std::string address{};
  std::string body{};
  Instant due_at{};
  /// When the first byte of a long one arrives.
  Instant starts_at = never;
};

/// A TCP connection: in order each way, late by chance.
struct Link {
  std::int64_t number = 0;
  std::string routing_id;
  bool carries_pushes = false;
  Party* client = nullptr;
  /// Null if nothing listened at the address.
  Sidecar* sidecar = nullptr;
  std::uint64_t sidecar_life = 0;
  /// Null once the client has stopped listening.
  SimulatedWire* wire = nullptr;
  std::deque<Packet> up{};
  std::deque<Packet> down{};
  /// When the last whole packet arrived each way.
  Instant up_arrived_at = never;
  Instant down_arrived_at = never;
  bool broken = false;
};
using LinkRef = std::shared_ptr<Link>;

class Network {
 public:
  Network(World& world, Instant::duration longest_delay) : world_(world), longest_delay_(longest_delay) {}

  LinkRef connect(Party& client, SimulatedWire& wire, Sidecar* sidecar, bool carries_pushes);
  void send_up(const LinkRef& link, Packet packet) { send(link, link->up, std::move(packet)); }
  void send_down(const LinkRef& link, Packet packet) { send(link, link->down, std::move(packet)); }
  /// Both ends hear of it, after or instead of what is on the way.
  void close(const LinkRef& link, bool lose_packets);
  /// Loses what is on the way and tells no one, as ZeroMQ does when it reconnects.
  static void lose_silently(Link& link);

  /// Null if nothing listens there.
  [[nodiscard]] Sidecar* sidecar_at(Address address) const;
  /// Returns an address that is new.
  Address add_address(Sidecar& sidecar);

  std::map<Address, Sidecar*> addresses;
  /// What the sidecars' name resolves to.
  std::set<Address> listed_addresses;

  /// How long ago the link last carried a byte to either end.
  [[nodiscard]] std::optional<Millis> up_silence(const Link& link) const {
    return silence(link.up, link.up_arrived_at);
  }
  [[nodiscard]] std::optional<Millis> down_silence(const Link& link) const {
    return silence(link.down, link.down_arrived_at);
  }
  /// A large packet takes several session timeouts to cross.
  bool is_slow = false;

  /// After a pause or a partition has ended.
  void deliver_all();
  std::vector<LinkRef> open_links();

 private:
  void send(const LinkRef& link, std::deque<Packet>& direction, Packet packet);
  void deliver(const LinkRef& link);
  [[nodiscard]] std::optional<Millis> silence(const std::deque<Packet>& direction, Instant arrived_at) const;

  World& world_;
  Instant::duration longest_delay_;
  std::list<LinkRef> links_;
  std::int64_t links_made_ = 0;
  Address last_address_ = 0;
};

/// A client's connections to the sidecar beside it, or to whichever is at an address.
class SimulatedWire : public bus::Wire {
 public:
  SimulatedWire(Network& network, Party& client, Sidecar& sidecar)
      : network_(network), client_(client), neighbour_(&sidecar) {}
  SimulatedWire(Network& network, Party& client, Address address)
      : network_(network), client_(client), address_(address) {}
  ~SimulatedWire() override;

  void dial(codec::Buffer hello) override;
  void send(std::string_view worker_id, codec::Buffer body) override;
  void subscribe(const std::string& push_endpoint, const std::string& topic) override;
  void abandon(bool keep_open) final;
  void close_abandoned() final;
  [[nodiscard]] std::optional<Millis> command_silence() const override { return silence_of(commands_); }
  [[nodiscard]] std::optional<Millis> push_silence() const override { return silence_of(pushes_); }

  [[nodiscard]] Address address() const { return address_; }

  bus::Session* session = nullptr;
  /// If set, it sees each request as it leaves.
  std::function<void(std::string_view body)> on_send;

 private:
  [[nodiscard]] std::optional<Millis> silence_of(const LinkRef& link) const {
    return link ? network_.down_silence(*link) : std::nullopt;
  }

  Network& network_;
  Party& client_;
  Sidecar* neighbour_ = nullptr;
  Address address_ = 0;
  LinkRef commands_;
  LinkRef pushes_;
  std::vector<LinkRef> abandoned_;
};

}  // namespace jobstream::sim
