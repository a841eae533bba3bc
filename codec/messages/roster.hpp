// A `roster`, which is part of several messages.
#pragma once

#include "codec/msgpack/cursor.hpp"
#include "codec/msgpack/writer.hpp"

namespace jobstream::codec {

/// Sums up which gateways a sidecar has. Clients carry it to another sidecar, which can then tell when all of those
/// gateways have answered its roll call.
struct Roster {
  /// Its numbers stay below this, so that every language can hold them.
  static constexpr std::uint64_t modulus = std::uint64_t{1} << 52U;
  /// The digest of a sidecar that is itself still waiting for gateways. No set of names has it.
  static constexpr std::uint64_t unsure = modulus;

  /// Which process wrote it.
  std::uint64_t instance = 0;
  std::uint64_t version = 0;
  /// The sum of the hashes of the gateways' names.
  std::uint64_t digest = 0;
};

void write_roster(Writer& writer, const Roster& roster);
Roster read_roster(Cursor& cursor);

}  // namespace jobstream::codec
