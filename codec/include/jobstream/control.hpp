#pragma once

#include <cstdint>
#include <string>

namespace jobstream {

/// A pause, a rate or a cordon, as an operator or a broker has set or lifted it. Of two with one kind and name, the one
/// that was set later counts. So store lifted ones too, or an older copy elsewhere could bring them back.
struct Control {
  enum class Kind : std::uint8_t { pause, rate, cordon };

  Kind kind = Kind::pause;
  /// The job type, or for a cordon the gateway.
  std::string name{};
  /// The type was resumed or its rate removed, or the gateway was uncordoned.
  bool lifted = false;
  /// Of a rate: how many jobs may start in a second at one sidecar.
  double per_second = 0;
  /// Of a pause: when it ends by itself, or 0.
  std::uint64_t until_unix_ms = 0;
  std::uint64_t set_at_unix_ms = 0;
  /// Who set it, such as "operator ann-laptop-4711".
  std::string by{};

  friend bool operator==(const Control&, const Control&) = default;
};

}  // namespace jobstream
