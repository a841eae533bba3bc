#include "codec/msgpack/fields.hpp"

namespace jobstream::codec {

void reject_field(std::string_view field, std::string_view rule) {
  throw Refusal(Code::invalid, std::string(field) + " must be " + std::string(rule));
}

void reject_range(std::string_view field, std::uint64_t min, std::uint64_t max) {
  if (min == 0 && max == std::numeric_limits<std::uint64_t>::max()) reject_field(field, "an unsigned integer");
  reject_field(field, "an integer from " + std::to_string(min) + " to " + std::to_string(max));
}

bool is_progress(std::string_view map) {
  if (map.size() > max_progress_bytes) return false;
  try {
    Cursor(map, max_progress_depth).take_value();
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

void reject_missing(std::string_view field) { throw Refusal(Code::invalid, std::string(field) + " is missing"); }

}  // namespace jobstream::codec
