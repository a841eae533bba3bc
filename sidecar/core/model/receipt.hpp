// A result on its way to being stored, and the gateway that keeps a copy meanwhile.
#pragma once

#include "codec/base/keyed_table.hpp"
#include "sidecar/core/model/profile.hpp"

namespace jobstream::core {

/// Whom to tell what became of a result. Both are 0 if its gateway keeps no copy.
struct Reporter {
  /// The serial of the gateway's session, which may have ended.
  std::uint64_t gateway = 0;
  std::uint64_t lease = 0;
};

/// A result that its broker has been told and has yet to confirm. The class Receipts owns it. The key's text and the
/// encoded event follow it in the same allocation.
struct Receipt : TableHook {
  [[nodiscard]] codec::KeyView key() const { return {key_number, {payload(), key_bytes}}; }
  [[nodiscard]] std::string_view event() const { return {payload() + key_bytes, event_bytes}; }
  [[nodiscard]] std::size_t payload_bytes() const { return std::size_t{key_bytes} + event_bytes; }
  [[nodiscard]] std::size_t cost_bytes() const { return sizeof(Receipt) + sizeof(void*) + payload_bytes(); }
  [[nodiscard]] const char* payload() const { return reinterpret_cast<const char*>(this + 1); }

  Provenance provenance;
  Reporter reporter;
  std::uint64_t key_number = 0;
  std::uint32_t event_bytes = 0;
  std::uint8_t key_bytes = 0;
  bool is_failure = false;
};

}  // namespace jobstream::core
