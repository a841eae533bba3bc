#include "codec/base/keyed_table.hpp"

#include "tests/check.hpp"

BOOST_AUTO_TEST_SUITE(keyed_table)

BOOST_AUTO_TEST_CASE(no_stride_makes_integer_keys_share_buckets) {
  constexpr std::size_t count = 1U << 14U;
  // Primes that tables are sized by, Fibonacci numbers, round numbers, and powers of two with their neighbours.
  std::vector<std::uint64_t> strides{97, 12'289, 24'593, 49'157, 196'613, 832'040, 1'134'903'170, 1000, 1'000'000'000};
  for (unsigned shift = 1; shift <= 49; ++shift)
    strides.insert(strides.end(), {(1ULL << shift) - 1, 1ULL << shift, (1ULL << shift) + 1});
  for (const std::uint64_t stride : strides) {
    std::vector<std::size_t> bucket_sizes(count);
    std::size_t comparisons = 0;
    for (std::uint64_t index = 0; index < count; ++index)
      comparisons += ++bucket_sizes[jobstream::KeyHash()({index * stride}) % count];
    // By chance alone, finding a key takes 1.5 comparisons.
    BOOST_TEST(comparisons < 2 * count, "stride " << stride << " takes " << comparisons << " comparisons");
  }
}

BOOST_AUTO_TEST_SUITE_END()
