// The options for the log and for HTTP, of the commands that run as servers.
#pragma once

#include "bus/zmq/endpoint.hpp"
#include "sidecar/cli/options.hpp"
#include "sidecar/server/log.hpp"

namespace jobstream::cli {

struct LogOptions {
  log::Level level = log::Level::info;
  log::Format format = log::Format::text;
};

/// --log-level and --log-format.
void add_log_options(CLI::App& command, LogOptions& options);
/// Sends the log to stderr.
void start_log(const LogOptions& options);

/// The value of --http. Throws std::invalid_argument.
bus::Endpoint parse_http_address(const std::string& value);

}  // namespace jobstream::cli
