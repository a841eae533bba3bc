// The broker's real client, under an application that stores its jobs.
#pragma once

#include "bus/broker/broker_session.hpp"
#include "tests/sim/scenario.hpp"

namespace jobstream::sim {

class Broker;

/// A broker name and its durable store, which outlive any process.
struct Partition {
  struct Job {
    Offer offer;
    Instant offer_at;
    /// It has been offered, and no outcome is stored.
    bool is_open = false;
    std::size_t times_offered = 0;
    /// No sidecar can know of the run that is about to be offered.
    bool is_fresh = true;
    bool done = false;
  };

  Partition(World& world, Scenario& scenario, std::string broker_name);
  [[nodiscard]] bool all_done() const { return undone == 0; }

  std::string name;
  /// Only a partition with a term moves.
  codec::Term term = codec::no_term;
  bool confirms = false;
  bool is_released = false;
  std::map<Key, Job> jobs;
  std::size_t undone = 0;
  std::map<codec::ControlId, Control> controls;
  /// One beside each sidecar.
  std::vector<Broker*> brokers;
  Broker* leader = nullptr;
};

/// A process that serves a partition at one sidecar. Once another leads, it may live on, but can store nothing.
class Broker : public Party {
 public:
  Broker(World& world, Network& network, Scenario& scenario, Partition& partition, Sidecar& sidecar)
      : Party(world, partition.name), network_(network), scenario_(scenario), partition_(partition), sidecar_(sidecar) {
    is_released = partition.is_released;
  }

  /// Does nothing unless it leads.
  void start() override;
  void kill() override;
  [[nodiscard]] bool alive() const override { return session_ != nullptr; }
  [[nodiscard]] bool leads() const { return partition_.leader == this; }
  [[nodiscard]] Sidecar& sidecar() const { return sidecar_; }
  void cancel_one();
  void set_control(const Control& control);
  void leave();

 private:
  /// A job from its offer until its outcome is stored.
  struct OpenJob {
    bool targeted = false;
    /// The life of the sidecar that gets the cancel, or 0 if none was asked for.
    std::uint64_t cancelled_in_life = 0;
    bool has_outcome = false;
  };

  Instant turn() override;
  Instant offer_due_jobs();
  std::optional<std::uint64_t> some_stream();
  void take_updates();
  void read(const Outcome& outcome);
  void store(const Outcome& outcome);
  void on_request(std::string_view body);

  Network& network_;
  Scenario& scenario_;
  Partition& partition_;
  Sidecar& sidecar_;
  std::map<Key, OpenJob> open_jobs_;
  /// Read, and to be stored at that time unless the process dies first.
  std::multimap<Instant, Outcome> unstored_;
  /// The executions whose result this process has had.
  std::set<std::uint64_t> results_seen_;
  /// Those that the current session has yet to send.
  std::map<codec::ControlId, Control> owed_controls_;
  std::vector<Notice> notices_;
  std::unique_ptr<SimulatedWire> wire_;
  std::unique_ptr<bus::BrokerSession> session_;
};

}  // namespace jobstream::sim
