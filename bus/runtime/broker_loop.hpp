#pragma once

#include <variant>

#include "bus/broker/broker_session.hpp"
#include "bus/runtime/event_queue.hpp"
#include "bus/runtime/io_loop.hpp"
#include "jobstream/broker.hpp"

namespace jobstream::bus {

class BrokerEngine;

using Outcomes = std::vector<Outcome>;

/// All that one session has had for its application since the last batch.
struct Batch {
  /// Calls `visit` with each Outcome, Progress and Control, in the order in which they came.
  template <class Visit>
  void for_each(Visit&& visit) {
    std::size_t visited = 0;
    const auto visit_outcomes_up_to = [&](std::size_t count) {
      for (; visited < count; ++visited) visit(outcomes[visited]);
    };
    for (Update& update : updates) {
      visit_outcomes_up_to(update.outcomes_before);
      std::visit(visit, update.content);
    }
    visit_outcomes_up_to(outcomes.size());
  }

  Outcomes outcomes;
  std::vector<Update> updates;
  /// Of the outcomes.
  std::size_t payload_bytes = 0;
};

struct BrokerEvent {
  /// What its engine was made with.
  void* context = nullptr;
  std::variant<Batch, Notice> content;
};

/// The I/O thread of one BrokerEngine or of a group of them. It never calls the application: all that they have to say
/// is in events().
class BrokerLoop {
 public:
  /// For a group, whose engines share connections.
  BrokerLoop() : io_({}, codec::Role::broker), is_group_(true) {}
  /// For one engine, which has this connection to itself.
  explicit BrokerLoop(const Connection& connection) : io_(connection, codec::Role::broker), is_group_(false) {}
  BrokerLoop(const BrokerLoop&) = delete;
  BrokerLoop& operator=(const BrokerLoop&) = delete;
  ~BrokerLoop() { stop(); }

  /// `after_turn` is for a consumer of the events that runs after each turn.
  void start(IoLoop::AfterTurn after_turn = {});
  /// Ends the I/O thread.
  void stop() { io_.stop(); }
  [[nodiscard]] EventQueue<BrokerEvent>& events() { return events_; }
  [[nodiscard]] IoLoop& io() { return io_; }
  [[nodiscard]] bool on_io_thread() const { return io_.on_own_thread(); }
  [[nodiscard]] bool is_group() const { return is_group_; }

 private:
  friend class BrokerEngine;

  // These need the lock.
  Instant turn(Instant now);
  Outcomes take_spare_outcomes();
  void keep_spare_outcomes(Outcomes& empty);

  IoLoop io_;
  bool is_group_;
  EventQueue<BrokerEvent> events_;
  std::vector<BrokerEngine*> engines_;
  /// Empty vectors, whose room is used again.
  std::vector<Outcomes> spare_outcomes_;
};

}  // namespace jobstream::bus
