#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "bus/zmq/endpoint.hpp"
#include "codec/base/units.hpp"

namespace jobstream::bus {

/// The sidecars that a gateway should serve: those that were added, and every address of the names that it watches.
/// Endpoints are given as Endpoint::to_string() writes them.
class WantedSidecars {
 public:
  /// An address that refused the gateway is tried again after this, since it may get keys or pass to another sidecar.
  static constexpr std::chrono::seconds retry_pause{10};

  void add(const std::string& endpoint) {
    added_.insert(endpoint);
    refusing_added_.erase(endpoint);
  }
  void remove(const std::string& endpoint) {
    added_.erase(endpoint);
    refusing_added_.erase(endpoint);
  }

  /// Returns false if the name is known already.
  bool add_name(const std::string& name) { return addresses_by_name_.try_emplace(name).second; }
  /// Returns the addresses that are no longer wanted.
  std::vector<std::string> set_addresses(const std::string& name, const std::vector<Endpoint>& addresses) {
    std::set<std::string> current;
    for (const Endpoint& address : addresses) current.insert(address.to_string());
    std::vector<std::string> unwanted;
    for (const std::string& address : std::exchange(addresses_by_name_.at(name), std::move(current))) {
      if (is_added(address) || is_listed(address)) continue;
      retry_at_.erase(address);
      unwanted.push_back(address);
    }
    return unwanted;
  }

  void on_given_up(const std::string& endpoint, Instant now) {
    if (is_added(endpoint)) refusing_added_[endpoint] = now + retry_pause;
    if (is_listed(endpoint)) retry_at_[endpoint] = now + retry_pause;
  }
  /// The added sidecars whose pause is over. A name's addresses are tried when it is next looked up.
  std::vector<std::string> take_due_retries(Instant now) {
    std::vector<std::string> due;
    for (const auto& [endpoint, retry_at] : refusing_added_) {
      if (retry_at <= now) due.push_back(endpoint);
    }
    for (const std::string& endpoint : due) refusing_added_.erase(endpoint);
    return due;
  }
  [[nodiscard]] Instant next_retry_at() const {
    Instant next = never;
    for (const auto& [endpoint, retry_at] : refusing_added_) next = std::min(next, retry_at);
    return next;
  }
  /// Removes the added sidecars that are waiting to be tried again.
  void remove_refusing() {
    for (const auto& [endpoint, retry_at] : std::exchange(refusing_added_, {})) added_.erase(endpoint);
  }

  [[nodiscard]] bool is_added(const std::string& endpoint) const { return added_.contains(endpoint); }
  [[nodiscard]] bool is_listed(const std::string& endpoint) const {
    return std::ranges::any_of(addresses_by_name_, [&](const auto& name) { return name.second.contains(endpoint); });
  }
  [[nodiscard]] bool may_try(const std::string& endpoint, Instant now) const {
    const auto retry = retry_at_.find(endpoint);
    return retry == retry_at_.end() || now >= retry->second;
  }
  [[nodiscard]] bool has_names() const { return !addresses_by_name_.empty(); }
  [[nodiscard]] bool has_empty_name() const {
    return std::ranges::any_of(addresses_by_name_, [](const auto& name) { return name.second.empty(); });
  }

 private:
  std::set<std::string> added_;
  std::map<std::string, std::set<std::string>> addresses_by_name_;
  /// When to try again: the addresses that a name lists, and those that were added.
  std::map<std::string, Instant> retry_at_;
  std::map<std::string, Instant> refusing_added_;
};

}  // namespace jobstream::bus
