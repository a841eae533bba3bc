// What the log says of sessions, commands and operators' actions.
#pragma once

#include "codec/messages/replies.hpp"
#include "codec/messages/requests.hpp"
#include "sidecar/core/output/output.hpp"
#include "sidecar/server/log.hpp"

namespace jobstream::server {

std::string describe_peer(codec::Role role, std::string_view space, std::string_view name);
/// For a session's start and end. Operators come and go with each command, and are not worth a line at `info`.
inline log::Level level_for(codec::Role role) {
  return role == codec::Role::operator_ ? log::Level::debug : log::Level::info;
}

void log_command(const std::string& peer, const codec::Request& request, std::string_view worker_id,
                 const codec::Result& result);
void log_entry(const core::LogEntry& entry);

}  // namespace jobstream::server
