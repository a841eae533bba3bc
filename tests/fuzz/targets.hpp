// One check for each parser of ours. libFuzzer drives them, and so do the seeded property tests.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace jobstream::fuzz {

/// Takes any bytes. Throws std::logic_error if a property does not hold.
using Target = void (*)(std::string_view input);

const std::map<std::string, Target>& targets();

/// The cursor accepts what msgpack::unpack does, up to the same byte, and reads the same values.
void compare_cursor_with_unpack(std::string_view input);

/// MessagePack for an input that is JSON, so that seeds can be readable; any other input as it is.
std::string as_msgpack(std::string_view input);
void expect(bool holds, const char* property);

}  // namespace jobstream::fuzz
