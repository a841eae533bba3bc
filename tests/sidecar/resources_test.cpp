// How many processors `work` finds, in made-up cgroup trees.
#include "sidecar/runner/resources.hpp"

#include <cstdlib>
#include <fstream>
#include <map>

#include "tests/check.hpp"

namespace jobstream::test {
namespace {

std::size_t processors_with(const std::map<std::string, std::string>& files) {
  std::string name = std::filesystem::temp_directory_path() / "jobstream-XXXXXX";
  const std::filesystem::path root = mkdtemp(name.data());
  for (const auto& [path, text] : files) {
    create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }
  const std::size_t count = runner::usable_processors(root);
  remove_all(root);
  return count;
}

BOOST_AUTO_TEST_SUITE(resources)

BOOST_AUTO_TEST_CASE(the_lowest_quota_above_a_process_counts) {
  BOOST_TEST(processors_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "50000 100000"}}) == 1U);
  BOOST_TEST(processors_with({{"proc/self/cgroup", "0::/pod/box"},
                              {"sys/fs/cgroup/pod/cpu.max", "100000 100000"},
                              {"sys/fs/cgroup/pod/box/cpu.max", "max 100000"}}) == 1U);
  BOOST_TEST(processors_with({{"proc/self/cgroup", "3:memory:/docker/1\n2:cpu,cpuacct:/docker/1"},
                              {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000"},
                              {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}}) == 1U);
}

BOOST_AUTO_TEST_CASE(a_quota_is_rounded_up_and_may_be_absent) {
  const std::size_t all = processors_with({});
  BOOST_TEST(processors_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "110000 100000"}}) ==
             std::min<std::size_t>(all, 2));
  BOOST_TEST(processors_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}) == all);
  BOOST_TEST(processors_with({{"proc/self/cgroup", "1:cpu:/"},
                              {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                              {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}) == all);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace jobstream::test
