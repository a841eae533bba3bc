#pragma once

#include "sidecar/activator/postgres/partition.hpp"
#include "sidecar/activator/postgres/read_ahead.hpp"
#include "sidecar/activator/postgres/status.hpp"

namespace jobstream::postgres {

/// A broker without jobs, which a pod has whatever partitions it holds. It tells whether the sidecar is there, counts
/// workers' slots, and carries controls between the sidecar and the database. Any thread may use it.
class SidecarWatch {
 public:
  SidecarWatch(const Options& options, const Identity& identity, StreamerGroup& group, Inbox<Report>& reports,
               Holdings& holdings, Status& status);
  SidecarWatch(const SidecarWatch&) = delete;
  SidecarWatch& operator=(const SidecarWatch&) = delete;
  ~SidecarWatch();

  /// Whether there is a session, or was one so lately that this may be a mere restart.
  [[nodiscard]] bool is_sidecar_usable() const;
  /// Throws Error if the sidecar has refused this pod for good.
  void check_not_refused() const;
  /// Absent if the sidecar does not answer at once.
  [[nodiscard]] std::optional<Slots> count_slots(std::string_view job_type) const;

  /// Gives the sidecar those of the stored controls that it may lack. Only one thread may call it.
  void merge_controls(const std::vector<Control>& stored);
  /// For a Partition.
  [[nodiscard]] GatewayStreamer::Options streamer_options() const;

 private:
  void connect();
  void on_notice(const Notice& notice);
  bool remember(const Control& control);

  const Options& options_;
  const Identity& identity_;
  StreamerGroup& group_;
  Inbox<Report>& reports_;
  Holdings& holdings_;
  Status& status_;
  std::atomic<Instant> usable_until_{};
  log::Throttle trouble_lines_;
  mutable std::mutex mutex_;
  std::optional<Notice> refusal_;
  std::map<std::pair<Control::Kind, std::string>, Control> controls_;
  std::shared_ptr<GatewayStreamer> streamer_;
};

}  // namespace jobstream::postgres
