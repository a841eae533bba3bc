#pragma once

#include "bus/gateway/gateway_state.hpp"
#include "bus/runtime/event_queue.hpp"
#include "bus/runtime/io_loop.hpp"
#include "bus/runtime/wanted_sidecars.hpp"
#include "bus/zmq/name_watcher.hpp"

namespace jobstream::bus {

/// Joins a GatewayState to its sockets and its I/O thread. It never calls the application: all that it has to say is
/// in events(). Every method may be called from any thread.
class GatewayEngine {
 public:
  /// For a consumer of the events that runs after each turn of the loop. One with a thread of its own needs neither.
  struct Consumer {
    IoLoop::AfterTurn after_turn{};
    /// Whether started tasks wait for their handlers. It is called under the lock.
    std::function<bool()> has_backlog{};
  };

  struct ListedReport {
    TaskId task = 0;
    TaskReport report;
    bool wants_fate = false;
  };

  explicit GatewayEngine(Connection connection) : loop_(std::move(connection), codec::Role::gateway) {}
  GatewayEngine(const GatewayEngine&) = delete;
  GatewayEngine& operator=(const GatewayEngine&) = delete;
  ~GatewayEngine() { stop(); }

  void start(Consumer consumer);
  [[nodiscard]] EventQueue<GatewayEvent>& events() { return events_; }
  [[nodiscard]] IoLoop& loop() { return loop_; }
  [[nodiscard]] bool in_forked_child() const { return loop_.in_forked_child(); }

  void add_sidecar(const Endpoint& endpoint);
  void remove_sidecar(const Endpoint& endpoint, Millis grace);
  void discover(const Endpoint& name);
  void close(Millis grace);
  /// Closes, but leaves alone each deadline that close() or remove_sidecar() has set.
  void close_where_open(Millis grace);
  void wait_until_closed();
  /// Ends the I/O thread and the lookups.
  void stop();

  std::string add_worker(Worker worker, const WorkerContext& context);
  void set_capacity(std::string_view worker_id, std::uint32_t capacity);
  void set_result_memory(std::size_t limit_bytes);
  /// These two return the contexts that the gateway has let go of, to be destroyed without its lock.
  WorkerContext remove_worker(std::string_view worker_id);
  std::vector<WorkerContext> take_all_contexts();

  /// Returns false if the task has been reported already.
  bool report(TaskId id, TaskReport report);
  /// Makes several reports, which share their requests. `next` gets each index under the lock. If it throws, the
  /// earlier reports stand.
  void report_each(std::size_t count, const std::function<ListedReport(std::size_t)>& next);
  void extend(TaskId id, Millis lease);
  void set_progress(TaskId id, std::string_view value);
  /// Asks for a TaskSettled event, and calls `prepare` under the lock, before that event can come. Returns false
  /// instead if the task has been reported already.
  bool listen_for_fate(TaskId id, const std::function<void()>& prepare);
  std::size_t max_result_bytes(TaskId id);
  std::stop_token stop_token(JobData& job);

 private:
  enum class Ending : std::uint8_t { none, closed, given_up };

  Instant turn(Instant now);
  /// Sends from the application's thread whatever is ready.
  void flush(Instant now);
  [[nodiscard]] Ending ending();
  void tell_of_ending();
  /// Returns whether there were any.
  bool publish_events();
  void erase_finished_links(Instant now);
  void retry_added_sidecars(Instant now);
  /// Whether to stop waiting for sidecars, now that the last one has refused.
  [[nodiscard]] bool should_give_up() const;
  void on_name_answer(const Endpoint& name, const NameAnswer& answer);
  /// Makes sure that there is a link which is not closing.
  void open_link(const Endpoint& endpoint);
  void close_link(const std::string& endpoint, Instant deadline);
  [[nodiscard]] bool has_backlog() const { return has_backlog_ && has_backlog_(); }

  IoLoop loop_;
  GatewayState state_;
  EventQueue<GatewayEvent> events_;
  std::function<bool()> has_backlog_;
  WantedSidecars wanted_;
  std::list<NameWatcher> name_watchers_;
  /// The last problem with each name, so that it is reported once.
  std::map<std::string, std::string> name_problems_;
  bool has_had_session_ = false;
  Ending told_ending_ = Ending::none;
  /// The failure of the last sidecar, if none is left.
  std::optional<Error> failure_;
};

}  // namespace jobstream::bus
