#include "sidecar/server/key_guard.hpp"

namespace jobstream::server {

using log::Level;

KeyGuard::KeyGuard(std::string authorized_keys_file, Access& access, ServerCounters& counters)
    : key_file_(std::move(authorized_keys_file)), access_(access), counters_(counters) {
  use(key_file_.load());
}

bus::Listener::Options KeyGuard::listener_options(const std::string& secret_key_file) {
  const auto on_unknown_key = [this](const std::string& key, const std::string& address) {
    note_rejection("unknown_key", "the key " + key + " from " + address);
  };
  const auto on_closed = [this](int fd, bool handshake_failed) {
    const bool was_silent = silent_connections_.on_closed(fd);
    if (handshake_failed && !was_silent)
      note_rejection("bad_handshake", "a peer without keys, or with the wrong server key");
  };
  return {bus::read_secret_certificate(secret_key_file), [this](std::string_view key) { return access_.knows(key); },
          on_unknown_key, on_closed};
}

bool KeyGuard::check(Instant now) {
  silent_connections_.sweep(now);
  try {
    auto keys = key_file_.load_if_changed();
    if (!keys) return false;
    log::write(Level::info, "the authorized keys have changed; there are now {}", keys->size());
    use(std::move(*keys));
    return true;
  } catch (const std::invalid_argument& error) {
    ++counters_.key_reload_failures;
    counters_.is_key_file_usable = false;
    log::write(Level::error, "keeping the last good keys: {}", error.what());
    return false;
  }
}

void KeyGuard::use(AuthorizedKeys keys) {
  if (keys.empty())
    log::write(Level::warn, "the authorized-keys file is empty: with no keys, every TCP peer is refused");
  access_.set_keys(std::move(keys));
  counters_.is_key_file_usable = true;
}

void KeyGuard::note_rejection(const std::string& reason, std::string_view detail) {
  const std::uint64_t count = ++counters_.auth_failures_by_reason[reason];
  if (!throttles_by_reason_[reason].allows_line()) return;
  log::write(Level::warn, "authentication failed ({}, {} so far; logged once in 10 s): {}", reason, count, detail);
}

}  // namespace jobstream::server
