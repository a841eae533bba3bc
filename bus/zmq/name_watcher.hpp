#pragma once

#include <functional>
#include <memory>

#include "bus/zmq/endpoint.hpp"

namespace jobstream::bus {

/// What one lookup of a name that stands for several sidecars has found.
struct NameAnswer {
  /// Sorted. They are all IPv4 if the name has any such address, so that a sidecar with both kinds counts once.
  std::vector<Endpoint> addresses{};
  /// Why there are none, as a sentence.
  std::string problem{};
  /// The resolver could not say, so the name may well have addresses.
  bool failed = false;
};

/// Looks a name up once, and gives up on a resolver that is silent for as long as a client waits for a sidecar.
NameAnswer look_up_name(const Endpoint& name);

/// Looks a name up once a second, on a thread of its own. A lookup that is overdue gives a failed answer first.
class NameWatcher {
 public:
  using OnAnswer = std::function<void(const NameAnswer&)>;

  NameWatcher(Endpoint name, OnAnswer on_answer);
  NameWatcher(const NameWatcher&) = delete;
  NameWatcher& operator=(const NameWatcher&) = delete;
  /// Waits for a call of `on_answer` to return, but not for a lookup.
  ~NameWatcher();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace jobstream::bus
