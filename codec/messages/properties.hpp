// A worker's `properties`, which are part of several messages.
#pragma once

#include "codec/msgpack/cursor.hpp"
#include "codec/msgpack/writer.hpp"
#include "jobstream/properties.hpp"

namespace jobstream::codec {

void write_properties(Writer& writer, const Properties& properties);
/// Reads them from a request, checks their limits and normalizes them. Throws a Refusal.
Properties read_properties(Cursor& cursor);
/// Reads them from a reply, which has every field. Throws a ValueError.
Properties read_properties(Value properties);

/// Sorts the sets, drops their repeats and names the default tenant, unless all tenants are served.
void normalize(Properties& properties);

}  // namespace jobstream::codec
