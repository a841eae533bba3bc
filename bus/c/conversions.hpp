// Between the types of the C header and those of the C++ clients.
#pragma once

#include <string_view>
#include <vector>

#include "codec/base/units.hpp"
#include "jobstream.h"
#include "jobstream/connection.hpp"
#include "jobstream/key.hpp"

namespace jobstream::c {

// These throw std::invalid_argument.
std::string_view view_of(jobstream_bytes bytes);
inline std::string string_of(jobstream_bytes bytes) { return std::string(view_of(bytes)); }
std::vector<std::string> strings_of(const jobstream_bytes* list, std::size_t count);
/// Checks that the bytes are one map with string keys, which a sidecar takes. No bytes are an empty map.
std::string_view map_of(jobstream_bytes bytes, std::string_view field);
Key key_of(const jobstream_key& key);
Connection connection_of(const jobstream_connection* connection);

Millis duration_of(std::uint64_t milliseconds);

inline jobstream_bytes bytes_of(std::string_view view) { return {view.data(), view.size()}; }
inline jobstream_key c_key_of(const Key& key) { return {key.number(), bytes_of(key.text())}; }
std::uint64_t kind_of(const Notice& notice);

/// A gateway's events and a broker's have the same fields for a notice.
template <class Event>
Event notice_event(const Notice& notice) {
  Event event{};
  event.kind = kind_of(notice);
  event.endpoint = bytes_of(notice.endpoint);
  event.code = bytes_of(notice.code);
  event.message = bytes_of(notice.message);
  return event;
}

}  // namespace jobstream::c
