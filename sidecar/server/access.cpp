#include "sidecar/server/access.hpp"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "bus/zmq/keys.hpp"
#include "codec/base/text.hpp"
#include "codec/base/text_file.hpp"
#include "codec/base/text_reader.hpp"

namespace jobstream::server {
namespace {

using codec::Role;

/// Splits at blanks, except those beside a comma in the first two columns. A key may hold nearly any character.
std::vector<std::string> columns_of(const std::string& line) {
  std::vector<std::string> columns;
  const std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" \t\v\f"), absl::SkipEmpty());
  for (const std::string& word : words) {
    const bool continues =
        !columns.empty() && columns.size() <= 2 && (columns.back().ends_with(',') || word.starts_with(','));
    (continues ? columns.back() : columns.emplace_back()) += word;
  }
  return columns;
}

Grant parse_grant(const std::string& roles, const std::string& namespaces) {
  Grant grant;
  for (const auto name : absl::StrSplit(roles, ',')) {
    const auto role = codec::parse_enum<Role>(std::string(name));
    if (!role)
      throw std::invalid_argument("a role must be gateway, broker or operator, and roles come first on the line");
    grant.roles.insert(*role);
  }
  grant.namespaces = absl::StrSplit(namespaces, ',');
  for (const std::string& name : grant.namespaces) {
    if (name != "*") codec::require_name("a namespace", name.ends_with('*') ? name.substr(0, name.size() - 1) : name);
  }
  return grant;
}

void add_line(AuthorizedKeys& keys, const std::string& line) {
  const auto columns = columns_of(line);
  if (columns.size() < 3 || (columns.size() > 3 && !columns[3].starts_with('#'))) {
    throw std::invalid_argument("expected ROLES NAMESPACES PUBLIC-KEY, and at most a # comment after them");
  }
  Grant grant = parse_grant(columns[0], columns[1]);
  std::string key = columns[2];
  if (key.size() > 2 && key.starts_with('"') && key.ends_with('"')) key = key.substr(1, key.size() - 2);
  if (!bus::is_key(key)) throw std::invalid_argument("the public key is not 40 characters of Z85");
  if (!keys.emplace(key, std::move(grant)).second) throw std::invalid_argument("the key is on an earlier line too");
}

}  // namespace

AuthorizedKeys parse_authorized_keys(std::string_view bytes) {
  AuthorizedKeys keys;
  std::size_t line_number = 0;
  for (const std::string& line : codec::trimmed_lines(bytes)) {
    ++line_number;
    try {
      if (!line.empty() && !line.starts_with('#')) add_line(keys, line);
    } catch (const std::invalid_argument& error) {
      throw codec::LineError(line_number, error.what());
    }
  }
  return keys;
}

bool Access::allows(std::string_view principal, Role role, std::string_view namespace_name) const {
  if (principal == bus::local_principal) return true;
  if (principal == bus::remote_principal) return role == Role::gateway;
  const auto found = keys_.find(principal);
  return found != keys_.end() && found->second.roles.contains(role) &&
         std::ranges::any_of(found->second.namespaces, [namespace_name](std::string_view granted) {
           return granted.ends_with('*') ? namespace_name.starts_with(granted.substr(0, granted.size() - 1))
                                         : namespace_name == granted;
         });
}

bool Access::may_use_session(std::string_view principal, std::string_view opener, Role role) {
  const auto keyless = [](std::string_view who) { return who == bus::local_principal || who == bus::remote_principal; };
  return principal == opener || (role == Role::gateway && keyless(principal) && keyless(opener));
}

AuthorizedKeys KeyFileWatcher::load() {
  loaded_ = last_seen_ = fingerprint();
  const std::string bytes = codec::read_small_file(path_);
  try {
    return parse_authorized_keys(bytes);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("the authorized keys in {}, {}", codec::quote(path_), error.what()));
  }
}

std::optional<AuthorizedKeys> KeyFileWatcher::load_if_changed() {
  const std::string seen = fingerprint();
  if (std::exchange(last_seen_, seen) != seen || seen == loaded_) return std::nullopt;
  return load();
}

std::string KeyFileWatcher::fingerprint() const {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0) return "missing";
  return fmt::format("{} {} {} {} {}", status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

}  // namespace jobstream::server
