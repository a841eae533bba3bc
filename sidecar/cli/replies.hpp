// Reading the fields of a sidecar's reply for display. An old sidecar lacks some of them.
#pragma once

#include "jobstream/value.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {

/// None if the list is absent.
inline std::vector<Value> items_at(Value map, std::string_view name) {
  const std::optional<Value> list = map.find(name);
  return list ? list->items() : std::vector<Value>();
}

inline std::string format_age_at(Value map, std::string_view name) {
  return format_age(Millis(map[name].as<std::int64_t>()));
}

}  // namespace jobstream::cli
