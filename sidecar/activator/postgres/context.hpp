#pragma once

#include "sidecar/activator/postgres/sidecar_watch.hpp"

namespace jobstream::postgres {

/// All that a pod's threads share.
struct Context {
  Context(const Options& given_options, Identity given_identity, Status& given_status)
      : options(given_options), identity(std::move(given_identity)), status(given_status) {}

  /// The first parameter of the functions that check a term.
  [[nodiscard]] Parameter activator() const { return text(identity.activator_id); }
  Inbox<Report>& reports_of(std::int32_t partition) {
    return reports.at(static_cast<std::size_t>(partition) % reports.size());
  }

  const Options& options;
  const Identity identity;
  Status& status;
  Holdings holdings;
  /// One for each Writer. A partition's reports all go to one of them, so they are stored in order.
  std::array<Inbox<Report>, 2> reports;
  /// For the Reader: the runs of each commit.
  Inbox<std::vector<RunId>> stored_runs;
  StreamerGroup group;
  SidecarWatch sidecar{options, identity, group, reports.front(), holdings, status};
};

}  // namespace jobstream::postgres
