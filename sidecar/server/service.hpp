#pragma once

#include "sidecar/core/core.hpp"
#include "sidecar/server/access.hpp"
#include "sidecar/server/metrics.hpp"

namespace jobstream::server {

/// Turns requests' bytes into replies' bytes: it decodes, checks who is asking, runs the core, and logs.
/// It has no socket, so the simulation runs it too.
class Service {
 public:
  Service(core::Core& core, const Access& access);

  void handle(const codec::Envelope& envelope, std::string_view body, std::string_view principal);
  /// Sends pushes first, since a job is more urgent than an `ok`; then replies; then events.
  void flush(core::Transport& transport);

  [[nodiscard]] std::size_t unsent_reply_bytes() const { return unsent_reply_bytes_; }
  [[nodiscard]] const CommandCounts& command_counts() const { return command_counts_; }

 private:
  struct Reply {
    codec::Envelope envelope;
    codec::Buffer body;
    /// Ends as `slow` if there is no room for the reply.
    std::string session;
  };

  codec::Result run(const codec::Request& request, Reply& reply, std::string_view principal);
  codec::Welcome greet(const codec::Hello& hello, const codec::Envelope& envelope, std::string_view principal);

  core::Core& core_;
  const Access& access_;
  /// Entries past `reply_count_` are kept for their buffers.
  std::vector<Reply> replies_;
  std::size_t reply_count_ = 0;
  std::size_t unsent_reply_bytes_ = 0;
  CommandCounts command_counts_{};
};

}  // namespace jobstream::server
