#pragma once

#include <memory>

#include "jobstream/connection.hpp"
#include "jobstream/key.hpp"
#include "jobstream/value.hpp"

namespace jobstream::bus {

/// The operator role's commands, one at a time. Each throws Error if it is refused, or if the sidecar cannot be
/// reached, which takes under two seconds.
class OperatorClient {
 public:
  OperatorClient(std::string_view endpoint, Connection connection);
  OperatorClient(const OperatorClient&) = delete;
  OperatorClient& operator=(const OperatorClient&) = delete;
  ~OperatorClient();

  /// These return the reply's map.
  Variables status();
  Variables find_job(const Key& key);
  Variables evict(std::string_view gateway, std::optional<std::string_view> epoch);
  /// Returns once the sidecar has drained and gone.
  void drain();

 private:
  struct Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace jobstream::bus
