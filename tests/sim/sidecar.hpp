#pragma once

#include "sidecar/server/service.hpp"
#include "tests/sim/network.hpp"
#include "tests/sim/referee.hpp"
#include "tests/sim/steering_referee.hpp"

namespace jobstream::sim {

/// The real service and core, audited after every turn.
class Sidecar : public Party, server::Transport {
 public:
  Sidecar(World& world, Network& network, std::string name, const core::Limits& limits)
      : Party(world, std::move(name)),
        network_(network),
        limits_(limits),
        window_(world.one_of<std::size_t>({2, 8, 1000})) {}

  void start() override;
  void kill() override;
  [[nodiscard]] bool alive() const override { return process_ != nullptr; }
  /// Counts its starts.
  [[nodiscard]] std::uint64_t life() const { return life_; }

  void receive(const LinkRef& link, Packet packet);
  /// Runs `command` on the core in its next turn.
  void post(std::function<void(core::Core&)> command);
  /// Evicts a gateway, whose room for workers a stranger then takes for a while.
  void crowd_out(const std::string& gateway, Millis duration);
  /// These two are an operator's commands. The second tells `on_cancel` which job it has chosen.
  void set_control(const Control& control, std::optional<Millis> duration = {});
  void cancel_some_job(std::function<void(const std::string& broker, const Key& key)> on_cancel);
  /// Someone reads its debug topic.
  bool is_watched = false;
  [[nodiscard]] const core::Core& core() const { return process_->core; }

 private:
  struct Process {
    Process(const core::Limits& limits, const std::string& name, core::SilenceProbe probe, World& world)
        : core(
              {.limits = limits, .push_endpoint = "sim", .name = name, .silence_probe = std::move(probe)},
              [&world] { return world.bits(); }, world.now(), world.elapsed_ms()),
          referee(core, limits.tombstone_lifetime) {}

    core::Core core;
    server::Access access;
    server::Service service{core, access};
    Referee referee;
    SteeringReferee steering_referee;
    std::vector<std::function<void()>> inbox;
    std::map<std::string, LinkRef> routes;
    std::map<std::string, LinkRef> subscribers;
    std::set<core::ConnectionId> closed_connections;
  };

  Instant turn() override;
  [[nodiscard]] std::optional<Millis> silence_of(core::ConnectionId connection) const;
  void handle(const LinkRef& link, const Packet& packet);
  void execute(const codec::Envelope& envelope, std::string_view body, const std::string& sender,
               core::ConnectionId connection);
  void operate(codec::RequestDraft request);
  void publish_copy(const std::string& topic, codec::Buffer& body) override;
  Delivery send(const codec::Envelope& envelope, codec::Buffer& body, Traffic traffic) override;
  bool publish(const std::string& topic, codec::Buffer& body, std::uint64_t maybe_unread) override;
  [[nodiscard]] std::size_t pinned_push_bytes() const override;

  Network& network_;
  core::Limits limits_;
  /// How many messages a connection takes before it pushes back.
  std::size_t window_;
  std::uint64_t life_ = 0;
  std::unique_ptr<Process> process_;
};

}  // namespace jobstream::sim
