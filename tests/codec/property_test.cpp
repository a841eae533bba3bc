// Seeded, so a failure repeats. The fuzzers go on from where these stop.
#include <fstream>
#include <random>

#include "codec/base/refusal.hpp"
#include "codec/msgpack/cursor.hpp"
#include "codec/msgpack/writer.hpp"
#include "tests/check.hpp"
#include "tests/fuzz/targets.hpp"

namespace jobstream::test {
namespace {

void write_random_value(codec::Writer& writer, std::mt19937_64& random, int depth_left) {
  const std::uint64_t number = random() >> (random() % 64);
  const std::size_t size = number % (random() % 20 == 0 ? 70'000 : 40);
  switch (random() % (depth_left > 0 ? 9 : 7)) {
    case 0: writer.nil(); break;
    case 1: writer.put(number % 2 == 0); break;
    case 2: writer.put(number); break;
    case 3: writer.put(-static_cast<std::int64_t>(number / 2)); break;
    case 4: writer.put(std::bit_cast<double>(random())); break;
    case 5: writer.put(std::string(size, 's')); break;
    case 6: writer.binary(std::string(size, 'b')); break;
    default: {
      const bool is_map = number % 2 == 0;
      const std::size_t entries = random() % 20;
      is_map ? writer.map(entries) : writer.array(entries);
      for (std::size_t left = is_map ? 2 * entries : entries; left > 0; --left)
        write_random_value(writer, random, depth_left - 1);
    }
  }
}

std::string mutated(std::string bytes, std::mt19937_64& random) {
  for (auto left = 1 + random() % 3; left > 0 && !bytes.empty(); --left) {
    const std::size_t at = random() % bytes.size();
    switch (random() % 4) {
      case 0: bytes[at] = static_cast<char>(random()); break;
      case 1: bytes.erase(at, 1 + random() % 3); break;
      case 2: bytes.insert(at, bytes.substr(random() % bytes.size(), 1 + random() % 8)); break;
      default: bytes[at] = static_cast<char>(bytes[at] + 1); break;
    }
  }
  return bytes;
}

std::vector<std::string> seeds_of(const std::string& target) {
  std::vector<std::string> seeds(1);
  std::ifstream file(FUZZ_SEEDS "/" + target + ".txt");
  for (std::string line; std::getline(file, line);) {
    line.empty() ? seeds.emplace_back() : seeds.back().append(seeds.back().empty() ? "" : "\n").append(line);
  }
  return seeds;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(properties)

BOOST_AUTO_TEST_CASE(the_cursor_agrees_with_msgpack_on_random_and_damaged_values) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 3000; ++round) {
    codec::Buffer value;
    codec::Writer writer(value);
    write_random_value(writer, random, 2);
    BOOST_REQUIRE(codec::Cursor(value.view(), 3).take_value() == value.view());
    fuzz::compare_cursor_with_unpack(value.view());
    fuzz::compare_cursor_with_unpack(mutated(std::string(value.view()), random));
    BOOST_REQUIRE_THROW(codec::Cursor(value.view().substr(0, random() % value.size()), 3).take_value(), codec::Refusal);
  }
}

BOOST_AUTO_TEST_CASE(the_cursor_agrees_with_msgpack_on_every_tag) {
  for (int tag = 0; tag < 256; ++tag) {
    for (const char filler : {'\0', '\1', '\xff'}) {
      for (std::size_t size = 0; size < 20; ++size) {
        BOOST_REQUIRE_NO_THROW(fuzz::compare_cursor_with_unpack(static_cast<char>(tag) + std::string(size, filler)));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(every_parser_keeps_its_properties_on_damaged_input) {
  std::mt19937_64 random(2);
  for (const auto& [name, target] : fuzz::targets()) {
    BOOST_TEST_INFO_SCOPE(name);
    const bool binary = name == "cursor" || name == "request" || name == "reply" || name == "push";
    for (const std::string& seed : seeds_of(name)) {
      BOOST_REQUIRE(!seed.empty());
      target(seed);
      for (int round = 0; round < 300; ++round)
        target(mutated(binary && round % 2 == 0 ? fuzz::as_msgpack(seed) : seed, random));
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
