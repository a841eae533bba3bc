#pragma once

#include <unordered_map>

#include "bus/session/session.hpp"
#include "bus/zmq/dialer.hpp"

namespace jobstream::bus {

class SharedConnection;

/// A broker session's Wire on a SharedConnection. Each dial takes a new route, a frame that goes before every request
/// and comes back before every reply and event. So what was meant for an earlier session is dropped, as it would be
/// with a new socket.
class RoutedWire : public Wire {
 public:
  explicit RoutedWire(SharedConnection& connection);
  ~RoutedWire() override;

  void attach(Session& session) { session_ = &session; }

  void dial(codec::Buffer hello) override;
  void send(std::string_view worker_id, codec::Buffer body) override;
  void subscribe(const std::string& push_endpoint, const std::string& topic) override;
  void abandon(bool keep_open) override;
  /// The connection is not this session's to close.
  void close_abandoned() override {}
  [[nodiscard]] std::optional<Millis> command_silence() const override;

 private:
  friend class SharedConnection;

  SharedConnection& connection_;
  Session* session_ = nullptr;
  /// Empty between a session's attempts.
  std::string route_;
  /// It waits here until there is a connection.
  std::optional<codec::Buffer> hello_;
  /// Not yet reported to the session.
  std::optional<DialFault> fault_;
  /// The connection's `changes_` when this wire last dialled or sent.
  std::optional<std::uint64_t> changes_at_last_send_;
};

/// One DEALER for the sessions of many brokers. As with a SocketWire, the socket is made and read only in pump(), and
/// everything needs the loop's lock.
class SharedConnection {
 public:
  SharedConnection(zmq::context_t& context, Endpoint endpoint, const std::optional<ClientKeys>& keys,
                   const std::shared_ptr<Poller>& poller);
  SharedConnection(const SharedConnection&) = delete;
  SharedConnection& operator=(const SharedConnection&) = delete;

  [[nodiscard]] bool goes_to(const Endpoint& endpoint, const std::optional<ClientKeys>& keys) const;
  [[nodiscard]] bool is_unused() const { return wires_.empty(); }

  /// Hands the sessions what has arrived, up to a bound.
  void pump(Instant now);
  /// When pump() must run though nothing arrives.
  [[nodiscard]] Instant next_due() const;
  bool has_input() { return dialer_.has_input(); }
  void note(int ready_fd) { dialer_.note(ready_fd); }

 private:
  friend class RoutedWire;

  /// Returns whether it has read all that there is.
  bool receive(Instant now);
  void report_faults(Instant now);
  void dial(Instant now);
  void send_hellos();
  /// Gives up the connection, and with it every session and attempt that is on it.
  void drop(const DialFault& fault);

  Endpoint endpoint_;
  std::optional<ClientKeys> keys_;
  Dialer dialer_;
  /// The last connection stays up until the next one works, for the reason given at Wire::abandon().
  std::unique_ptr<Dialer::MonitoredSocket> abandoned_;
  std::vector<RoutedWire*> wires_;
  std::unordered_map<std::string_view, RoutedWire*> by_route_;
  std::uint64_t routes_made_ = 0;
  /// Counts the messages that have arrived and the connections that were dropped.
  std::uint64_t changes_ = 0;
  Instant next_dial_at_;
  /// There is a connection, or an attempt at one.
  bool is_dialled_ = false;
  bool has_hellos_ = false;
  bool has_faults_ = false;
};

}  // namespace jobstream::bus
