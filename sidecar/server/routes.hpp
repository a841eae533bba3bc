#pragma once

#include <atomic>

#include "sidecar/core/core.hpp"
#include "sidecar/server/history.hpp"
#include "sidecar/server/http_server.hpp"
#include "sidecar/server/mailbox.hpp"
#include "sidecar/server/metrics.hpp"

namespace jobstream::server {

/// What the HTTP port serves. The event loop only copies its figures; the HTTP thread formats them.
struct Routes {
  HttpServer::Response operator()(std::string_view path) const;

  Mailbox& loop;
  /// These three may be used only through `loop`.
  const core::Core& core;
  const History& history;
  std::function<ServerCounters()> counters;
  const std::atomic<Instant>& last_turn_at;
  const std::atomic<bool>& draining;
  const std::atomic<bool>& has_lost_socket;
};

}  // namespace jobstream::server
