#pragma once

#include "bus/runtime/fate_promises.hpp"
#include "bus/runtime/gateway_engine.hpp"
#include "bus/runtime/handler_pool.hpp"

namespace jobstream::bus {

/// The callback API, as one consumer of an engine's events. It polls them after each turn, without the lock. Notices
/// and stop callbacks run there, and handlers in the pool. The Gateway and every Job share it, so a job may outlive the
/// gateway.
class GatewayCallbacks : public std::enable_shared_from_this<GatewayCallbacks> {
 public:
  explicit GatewayCallbacks(Connection connection);

  [[nodiscard]] GatewayEngine& engine() { return engine_; }
  /// Ends the threads, and destroys the handlers. The gateway has closed or failed.
  void stop();
  /// A Job is being destroyed without a report.
  void drop(TaskId id);
  /// Throws std::logic_error if the task has been reported.
  std::future<Fate> fate(TaskId id);

 private:
  bool consume_events();
  void run_handler(Gateway::Handler& handler, std::shared_ptr<JobData> job);

  std::function<void(const Notice&)> on_notice_;
  std::vector<GatewayEvent> events_;
  std::vector<TaskStarted> started_;
  FatePromises fates_;
  GatewayEngine engine_;
  HandlerPool pool_;
};

}  // namespace jobstream::bus
