#include "sidecar/server/history.hpp"

#include "tests/check.hpp"
#include "tests/sidecar/core_rig.hpp"

namespace jobstream::test {

class HistoryRig : public CoreRig {
 public:
  void sample_after(Millis time = server::History::period) {
    sampled_at += time;
    history.sample_if_due(core().namespaces(), sampled_at);
  }

  /// The types of the only namespace.
  [[nodiscard]] std::string types() const {
    return Variables::from_json(history.to_json())["namespaces"].items().at(0)["job_types"].to_json();
  }
  [[nodiscard]] std::string periods_ms() const {
    return Variables::from_json(history.to_json())["periods_ms"].to_json();
  }

  Instant sampled_at;
  server::History history{sampled_at};
  Peer& gw = gateway();
  Peer& b = broker();
};

BOOST_FIXTURE_TEST_SUITE(recent_history, HistoryRig)

BOOST_AUTO_TEST_CASE(each_period_has_its_own_counts_and_length) {
  b.offer({1, 2, 3, 4});
  sample_after(Millis(4999));
  sample_after(Millis(1));
  gw.add("w1", 1);
  gw.report("complete", 1);
  gw.report("fail", 2, R"("error":"declined")");
  sample_after();
  gw.report("complete", 3);
  sample_after(Millis(60'000));
  BOOST_TEST(periods_ms() == "[5000,5000,60000]");
  BOOST_TEST(types() == R"([{"job_type":"pay","completed":[0,1,1],"failed":[0,1,0],"waiting":[4,1,0]}])");
}

BOOST_AUTO_TEST_CASE(the_oldest_sample_gives_way) {
  gw.add("w1", 1);
  b.offer({1});
  gw.report("complete", 1);
  for (std::size_t count = 0; count < server::History::max_samples; ++count) sample_after();
  BOOST_TEST(types().starts_with(R"([{"job_type":"pay","completed":[1,0,)"));
  sample_after(Millis(7000));
  BOOST_TEST(types() == "[]");
  BOOST_TEST(periods_ms().ends_with(",5000,7000]"));
  BOOST_TEST(std::ranges::count(periods_ms(), ',') == 119);
}

BOOST_AUTO_TEST_CASE(a_type_goes_with_its_series) {
  b.offer({1});
  sample_after();
  BOOST_TEST(types() != "[]");
  b.send("cancel", R"("keys":[1])");
  sample_after();
  BOOST_TEST(types() == "[]");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
