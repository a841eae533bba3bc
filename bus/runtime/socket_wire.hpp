#pragma once

#include "bus/session/session.hpp"
#include "bus/zmq/dialer.hpp"

namespace jobstream::bus {

/// Tells the session, in the way that suits the fault's kind.
void report_fault(Session& session, const DialFault& fault, Instant now);

/// The Wire of real sockets: a DEALER, and for a gateway a SUB. Sockets are made and read only in pump(), in a turn
/// of the loop; any thread that has the loop's lock may send.
class SocketWire : public Wire {
 public:
  SocketWire(zmq::context_t& context, Endpoint endpoint, const std::optional<ClientKeys>& keys,
             const std::shared_ptr<Poller>& poller);

  void attach(Session& session) { session_ = &session; }
  [[nodiscard]] const Session* session() const { return session_; }
  /// See Dialer.
  [[nodiscard]] std::uint32_t dead_ends() const { return commands_.dead_ends(); }

  void dial(codec::Buffer hello) override;
  void send(std::string_view worker_id, codec::Buffer body) override;
  void subscribe(const std::string& push_endpoint, const std::string& topic) override;
  void abandon(bool keep_open) override;
  void close_abandoned() override { abandoned_ = {}; }
  [[nodiscard]] std::optional<Millis> command_silence() const override { return commands_.silence(); }
  [[nodiscard]] std::optional<Millis> push_silence() const override { return pushes_.silence(); }

  /// Hands the session what has arrived, up to a bound.
  void pump(Instant now);
  bool has_input() { return bad_push_endpoint_.has_value() || commands_.has_input() || pushes_.has_input(); }
  void note(int ready_fd);

 private:
  void pump(Dialer& dialer, void (Session::*on_message)(std::string_view, Instant), Instant now);

  Endpoint endpoint_;
  Session* session_ = nullptr;
  Dialer commands_;
  Dialer pushes_;
  std::string push_endpoint_;
  std::optional<std::string> bad_push_endpoint_;
  std::array<std::unique_ptr<Dialer::MonitoredSocket>, 2> abandoned_;
};

}  // namespace jobstream::bus
