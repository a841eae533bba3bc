#pragma once

#include <map>
#include <set>
#include <utility>

#include "codec/messages/protocol.hpp"

namespace jobstream::server {

/// What one key may do.
struct Grant {
  std::set<codec::Role> roles;
  /// A name that ends in `*` stands for all that start that way.
  std::vector<std::string> namespaces;
};

using AuthorizedKeys = std::map<std::string, Grant, std::less<>>;

/// Each line is `ROLES NAMESPACES PUBLIC-KEY`. Throws std::invalid_argument that names the line.
AuthorizedKeys parse_authorized_keys(std::string_view bytes);

/// Decides what a peer may do. A local peer may do anything, a remote one without a key may only be a gateway, and one
/// with a key may do what the authorized-keys file grants it.
class Access {
 public:
  void set_keys(AuthorizedKeys keys) { keys_ = std::move(keys); }

  [[nodiscard]] bool knows(std::string_view key) const { return keys_.contains(key); }
  [[nodiscard]] bool allows(std::string_view principal, codec::Role role, std::string_view namespace_name) const;
  /// A drain ends every namespace's sessions, so it takes a right to all of them.
  [[nodiscard]] bool allows_drain(std::string_view principal) const {
    return allows(principal, codec::Role::operator_, "");
  }
  /// Whether `principal` may act for a session that `opener` opened.
  static bool may_use_session(std::string_view principal, std::string_view opener, codec::Role role);

 private:
  AuthorizedKeys keys_;
};

/// Follows the authorized-keys file by its path, so it also sees a Kubernetes Secret's symbolic link move.
class KeyFileWatcher {
 public:
  explicit KeyFileWatcher(std::string path) : path_(std::move(path)) {}

  /// These throw std::invalid_argument if the file cannot be read or is broken.
  AuthorizedKeys load();
  /// Loads a changed file only once two calls in a row find it the same, so that a half-written one ends no session.
  std::optional<AuthorizedKeys> load_if_changed();

 private:
  [[nodiscard]] std::string fingerprint() const;

  std::string path_;
  std::string loaded_;
  std::string last_seen_;
};

}  // namespace jobstream::server
