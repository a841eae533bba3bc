#pragma once

#include "sidecar/activator/postgres/sidecar_watch.hpp"

namespace jobstream::postgres {

/// All that a pod's threads share.
struct Context {
  Context(const Options& given_options, Identity given_identity, Status& given_status)
      : options(given_options), identity(std::move(given_identity)), status(given_status) {}

  /// The first parameter of the functions that check a term.
  [[nodiscard]] Parameter activator() const { return text(identity.activator_id); }

  const Options& options;
  const Identity identity;
  Status& status;
  Holdings holdings;
  /// For the Writer.
  Inbox<Report> reports;
  /// For the Reader: the runs of each commit.
  Inbox<std::vector<RunId>> stored_runs;
  StreamerGroup group;
  SidecarWatch sidecar{options, identity, group, reports, holdings, status};
};

}  // namespace jobstream::postgres
