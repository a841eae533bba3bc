#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "codec/base/enum_names.hpp"

namespace jobstream::codec {

enum class Code : std::uint8_t {
  ok,
  malformed,
  invalid,
  unknown_op,
  unsupported_version,
  missing_identity,
  unknown_namespace,
  unknown_session,
  unknown_worker,
  forbidden,
  worker_conflict,
  limit_exceeded,
  draining,
  deposed,
};

template <>
inline constexpr auto names<Code> = std::to_array<std::string_view>(
    {"ok", "malformed", "invalid", "unknown_op", "unsupported_version", "missing_identity", "unknown_namespace",
     "unknown_session", "unknown_worker", "forbidden", "worker_conflict", "limit_exceeded", "draining", "deposed"});

/// A peer's mistake, on its way to becoming an error reply. Whoever throws it has changed nothing.
class Refusal : public std::runtime_error {
 public:
  Refusal(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] Code code() const { return code_; }

 private:
  Code code_;
};

}  // namespace jobstream::codec
