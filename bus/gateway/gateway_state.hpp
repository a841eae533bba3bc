#pragma once

#include <list>

#include "bus/gateway/cluster.hpp"
#include "bus/gateway/pulls.hpp"

namespace jobstream::bus {

/// A gateway without sockets or threads: its workers, its tasks, and one link for each sidecar.
class GatewayState {
 public:
  SidecarLink& add_link(Session::Setup setup);
  /// Only for a link that is over.
  void erase_link(const SidecarLink& link);
  [[nodiscard]] std::list<SidecarLink>& links() { return links_; }

  /// Closes every link. The gateway takes no new one afterwards.
  void close(Instant deadline);
  [[nodiscard]] bool is_closing() const { return closing_; }
  void set_result_memory(std::size_t limit_bytes);

  /// These throw std::invalid_argument.
  std::string add_worker(Worker worker, const WorkerContext& context);
  void set_capacity(std::string_view worker_id, std::uint32_t capacity, Instant now);
  /// Returns the worker's context if it has no task. Otherwise that comes later, in a WorkerGone event.
  [[nodiscard]] WorkerContext remove_worker(std::string_view worker_id, Instant now);

  [[nodiscard]] Workers& workers() { return workers_; }
  [[nodiscard]] TaskTable& tasks() { return tasks_; }
  /// Null unless the application has the task and has not reported it.
  [[nodiscard]] Task* find_running(TaskId id) const;

  /// Acts on timers, and flushes.
  void advance(Instant now);
  void flush(Instant now);
  [[nodiscard]] Instant next_due() const;

 private:
  /// Returns whether there were any.
  bool announce_changes();
  void on_links_changed();
  void choose_sharing();
  /// Whether a closing gateway should keep even its idle links.
  bool should_linger(Instant now);

  Workers workers_;
  TaskTable tasks_{workers_};
  std::list<SidecarLink> links_;
  Cluster cluster_{links_, tasks_};
  Pulls pulls_{links_, workers_};
  Instant now_;
  bool closing_ = false;
  /// When a closing gateway stops waiting for someone to take its kept results.
  Instant linger_until_ = never;
};

}  // namespace jobstream::bus
