#pragma once

#include "sidecar/activator/postgres/status.hpp"
#include "sidecar/server/http_server.hpp"

namespace jobstream::postgres {

/// The probes and the metrics.
server::HttpServer::Response respond(const Status& status, std::string_view path);

}  // namespace jobstream::postgres
