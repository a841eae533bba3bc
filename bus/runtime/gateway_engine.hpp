#pragma once

#include "bus/gateway/gateway_state.hpp"
#include "bus/runtime/handler_pool.hpp"
#include "bus/runtime/io_loop.hpp"

namespace jobstream::bus {

/// Joins a GatewayState to its sockets and threads. The Gateway and every Job share it, so a job may outlive the
/// gateway.
class GatewayEngine : public std::enable_shared_from_this<GatewayEngine> {
 public:
  explicit GatewayEngine(Connection connection);

  void add_sidecar(const Endpoint& endpoint);
  /// All of them if there is no endpoint, which closes the gateway.
  void remove_sidecar(const std::optional<Endpoint>& endpoint, Millis grace);
  void wait_until_closed();
  /// Ends the threads. The gateway has closed or failed.
  void stop();

  /// Runs `change` on the state under the lock, and lets the I/O thread act on it.
  template <class Change>
  auto change_state(Change&& change) {
    const auto held = loop_.lock();
    loop_.wake();
    return change(state_);
  }

  bool report(Task& task, codec::Op op, std::string_view result, std::unique_ptr<Failure> failure);
  /// A job's handle is being destroyed.
  void drop(Task& task);
  void extend(Task& task, Millis lease);
  std::stop_token stop_token(Task& task);

 private:
  Instant turn(Instant now);
  void hand_out_tasks();
  void forget_finished_sessions();
  void run_handler(const TaskRef& task);

  IoLoop loop_;
  GatewayState state_;
  bool closing_ = false;
  /// The failure of the last sidecar, if none is left.
  std::optional<Error> failure_;
  HandlerPool pool_;
};

}  // namespace jobstream::bus
