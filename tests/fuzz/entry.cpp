#include <cstdint>

#include "tests/fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = jobstream::fuzz::targets().at(FUZZ_TARGET);
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
