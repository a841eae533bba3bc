#include "codec/base/keyed_table.hpp"

#include "tests/check.hpp"

namespace {

/// Counts how often the table looks at a record.
struct CountedRecord : jobstream::TableHook {
  [[nodiscard]] jobstream::codec::KeyView key() const {
    ++looks;
    return {number};
  }

  static inline std::size_t looks = 0;
  std::uint64_t number = 0;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(keyed_table)

BOOST_AUTO_TEST_CASE(no_stride_makes_integer_keys_slow_to_find) {
  constexpr std::size_t count = 5000;
  // The table ends with 8,192 buckets.
  for (const std::uint64_t stride :
       {1ULL, 1000ULL, 4095ULL, 6151ULL, 8191ULL, 8192ULL, 8193ULL, 1ULL << 22U, 1ULL << 32U}) {
    jobstream::KeyedTable<CountedRecord> table;
    for (std::uint64_t index = 0; index < count; ++index) {
      auto record = std::make_unique<CountedRecord>();
      record->number = index * stride;
      table.insert(std::move(record));
    }
    CountedRecord::looks = 0;
    std::size_t found = 0;
    for (std::uint64_t index = 0; index < count; ++index) found += table.find({index * stride}) != nullptr ? 1 : 0;
    BOOST_TEST(found == count);
    BOOST_TEST(CountedRecord::looks < 3 * count, "stride " << stride << " takes " << CountedRecord::looks << " looks");
  }
}

BOOST_AUTO_TEST_SUITE_END()
