// Priorities and progress in a gateway's state machine, against sidecars that the test plays.
#include "bus/gateway/gateway_state.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace std::chrono_literals;

class PlayedSidecar : bus::Wire {
 public:
  static constexpr codec::Features current{.pulls = true, .steering = true};

  PlayedSidecar(bus::GatewayState& state, Instant& now)
      : state_(state),
        now_(now),
        link_(state.add_link({*this, notices, "sidecar", {.name = "g"}, codec::Role::gateway})) {}

  void open_session(codec::Features features = current, Millis outage = 1s) {
    link_.on_connection_fault("cut", now_);
    requests_.clear();
    seq_ = 0;
    state_.advance(now_ += outage);
    reply({}, codec::Welcome{.session = "token",
                             .epoch = "e",
                             .heartbeat = 1h,
                             .session_timeout = 2h,
                             .max_job_bytes = mebibyte,
                             .max_message_bytes = 2 * mebibyte,
                             .features = features});
  }

  /// The job's lease is its key.
  void push(codec::PushedJob job, std::string_view type = "t") {
    job.lease = job.key.number;
    job.worker_id = type;
    job.attempt = 1;
    codec::PushWriter writer(++seq_, 0);
    writer.start_group({.job_type = type, .tenant = default_tenant, .broker = "p1", .worker_name = "", .lease = 5min});
    writer.add_job(job, {});
    link_.on_push_message(writer.finish().view(), now_);
    state_.advance(now_);
  }

  /// Answers the requests that have come so far, and returns their ops, with each progress value's step.
  std::string answer() {
    state_.advance(now_);
    std::string summary;
    for (const std::string& body : std::exchange(requests_, {})) {
      const Value request(body);
      const auto op = request["op"].as<std::string>();
      summary += (summary.empty() ? "" : " ") + op;
      last[op] = request.to_json();
      if (op == "progress") summary += '=' + request["jobs"].items().at(0)["variables"]["step"].to_json();
      codec::Result result;
      if (op == "peek") result = waiting;
      if (op == "pull") result = codec::Pulled{seq_ + 1};
      if (op == "reclaim") result = codec::Reclaimed{{++last_lease_}};
      reply(request["id"].as<std::uint64_t>(), result);
    }
    return summary;
  }

  std::vector<Notice> notices;
  /// The last request of each op, as JSON.
  std::map<std::string, std::string> last;
  codec::Peeked waiting;
  bool is_pushing = false;

 private:
  void reply(std::optional<std::uint64_t> id, const codec::Result& result) {
    link_.on_command_message(codec::write_ok(id, result).view(), now_);
    state_.advance(now_);
  }

  void dial(codec::Buffer /*hello*/) override {}
  void send(std::string_view /*worker_id*/, codec::Buffer body) override { requests_.emplace_back(body.view()); }
  void subscribe(const std::string& /*push_endpoint*/, const std::string& /*topic*/) override {}
  void abandon(bool /*keep_open*/) override {}
  void close_abandoned() override {}
  [[nodiscard]] std::optional<Millis> push_silence() const override {
    return is_pushing ? std::optional(0ms) : std::nullopt;
  }

  bus::GatewayState& state_;
  Instant& now_;
  bus::SidecarLink& link_;
  std::vector<std::string> requests_;
  std::uint64_t seq_ = 0;
  std::uint64_t last_lease_ = 100;
};

/// It has one worker with one slot.
struct SteeredGateway {
  SteeredGateway() {
    state.add_worker({.job_type = "t", .capacity = 1, .id = "t"}, nullptr);
    sidecar.open_session();
    sidecar.answer();
  }

  /// The task that has started last.
  bus::Task& running() {
    for (const bus::GatewayEvent& event : std::exchange(state.tasks().events(), {})) {
      if (const auto* started = std::get_if<bus::TaskStarted>(&event)) last_started = started->data->task;
    }
    bus::Task* task = state.find_running(last_started);
    if (task == nullptr) throw std::runtime_error("no task is running");
    return *task;
  }

  /// Returns the task's key.
  std::uint64_t report(codec::Op op = codec::Op::complete) {
    const std::uint64_t key = running().job_key.number();
    state.tasks().report(running(), {op}, now);
    return key;
  }

  void progress(int step) {
    bus::TaskTable::set_progress(running(), Variables().set("step", step).view().msgpack());
    state.flush(now);
  }

  Instant now{1h};
  bus::GatewayState state;
  PlayedSidecar sidecar{state, now};
  bus::TaskId last_started = 0;
};

/// Its worker has paused at two sidecars, and its slot has just come free.
struct HungryGateway : SteeredGateway {
  HungryGateway() {
    other.open_session();
    sidecar.push({.key = {1}});
    now += 20ms;
    sidecar.answer();
    other.answer();
    now += 1s;
    report();
  }

  void pull_from_other() {
    BOOST_TEST(sidecar.answer() == "complete peek");
    BOOST_TEST(other.answer() == "peek");
    BOOST_TEST(other.answer() == "pull");
  }

  PlayedSidecar other{state, now};
};

BOOST_FIXTURE_TEST_SUITE(gateway_steering, SteeredGateway)

BOOST_AUTO_TEST_CASE(a_free_slot_goes_to_the_most_urgent_queued_task_of_any_worker_that_shares_it) {
  state.add_worker({.job_type = "u", .id = "u", .shares_capacity_with = "t"}, nullptr);
  std::uint64_t key = 0;
  for (const std::int32_t priority : {0, INT32_MIN, 0, 3, -1, 3, 0})
    sidecar.push({.key = {++key}, .priority = priority});
  sidecar.push({.key = {8}, .priority = INT32_MAX}, "u");
  for (const std::uint64_t expected : {1U, 8U, 4U, 6U, 3U, 7U, 5U, 2U}) BOOST_TEST(report() == expected);
}

BOOST_AUTO_TEST_CASE(the_oldest_queued_task_pauses_its_worker_though_others_overtake_it) {
  sidecar.push({.key = {1}});
  sidecar.push({.key = {2}, .priority = -1});
  now += 15ms;
  sidecar.push({.key = {3}, .priority = 1});
  sidecar.push({.key = {4}});
  BOOST_TEST(sidecar.answer() == "");
  now += 5ms;
  BOOST_TEST(sidecar.answer() == "add_worker decline");
}

BOOST_FIXTURE_TEST_CASE(an_urgent_job_is_pulled_before_the_older_bulk_of_another_sidecar, HungryGateway) {
  sidecar.waiting = {{1h}, {0}};
  other.waiting = {{1ms}, {1}};
  pull_from_other();
  BOOST_TEST(test::contains(other.last["pull"], R"("count":1)"));
  BOOST_TEST(!sidecar.last.contains("pull"));
}

BOOST_FIXTURE_TEST_CASE(the_oldest_job_is_pulled_though_its_sidecar_answers_just_in_time, HungryGateway) {
  sidecar.waiting = {{1s}, {0}};
  other.waiting = {{1h}, {0}};
  BOOST_TEST(sidecar.answer() == "complete peek");
  now += 49ms;
  BOOST_TEST(sidecar.answer() == "");
  BOOST_TEST(other.answer() == "peek");
  BOOST_TEST(other.answer() == "pull");
  BOOST_TEST(!sidecar.last.contains("pull"));
}

BOOST_FIXTURE_TEST_CASE(a_slot_waits_no_longer_than_50_ms_for_a_silent_sidecar, HungryGateway) {
  sidecar.waiting = {{1s}, {0}};
  BOOST_TEST(sidecar.answer() == "complete peek");
  now += 50ms;
  BOOST_TEST(sidecar.answer() == "pull");
}

BOOST_FIXTURE_TEST_CASE(a_slot_waits_for_a_pulled_job_only_while_the_session_that_was_asked_lasts, HungryGateway) {
  sidecar.waiting = {{1ms}, {0}};
  other.waiting = {{1h}, {0}};
  other.is_pushing = true;
  pull_from_other();
  now += 100ms;
  BOOST_TEST(sidecar.answer() == "");

  other.open_session(PlayedSidecar::current, 0ms);
  BOOST_TEST(sidecar.answer() == "peek");
}

BOOST_AUTO_TEST_CASE(the_first_progress_goes_at_once_and_then_the_latest_ten_times_a_second) {
  sidecar.push({.key = {1}});
  progress(1);
  BOOST_TEST(sidecar.answer() == "progress=1");
  for (int step = 2; step <= 99; ++step) {
    now += 1ms;
    progress(step);
  }
  BOOST_TEST(sidecar.answer() == "");
  BOOST_CHECK(state.next_due() == now + 2ms);
  now += 2ms;
  BOOST_TEST(sidecar.answer() == "progress=99");
  now += 1s;
  BOOST_TEST(sidecar.answer() == "");
}

BOOST_AUTO_TEST_CASE(the_last_progress_goes_before_the_report) {
  sidecar.push({.key = {1}});
  progress(1);
  progress(2);
  report(codec::Op::release);
  BOOST_TEST(sidecar.answer() == "progress=1 progress=2 release");
}

BOOST_AUTO_TEST_CASE(a_reclaim_has_the_concurrency_key_and_is_followed_by_the_progress) {
  sidecar.push({.key = {1}, .concurrency_key = "x"});
  progress(1);
  sidecar.answer();
  sidecar.open_session();
  BOOST_TEST(sidecar.answer() == "add_worker reclaim");
  BOOST_TEST(test::contains(sidecar.last["reclaim"], R"("concurrency_key":"x")"));
  BOOST_TEST(sidecar.answer() == "extend progress=1");
  BOOST_TEST(test::contains(sidecar.last["progress"], R"("lease":101)"));

  sidecar.open_session();
  progress(2);
  report(codec::Op::fail);
  BOOST_TEST(sidecar.answer() == "add_worker reclaim");
  BOOST_TEST(sidecar.answer() == "progress=2 fail");
}

BOOST_AUTO_TEST_CASE(an_old_sidecar_is_sent_no_progress) {
  sidecar.open_session({});
  sidecar.answer();
  sidecar.push({.key = {1}});
  progress(1);
  progress(2);
  report();
  BOOST_TEST(sidecar.answer() == "complete");
  BOOST_CHECK(state.next_due() > now + 1s);
}

BOOST_AUTO_TEST_CASE(all_tenants_excludes_a_list_and_an_old_sidecar_is_named_once_a_session) {
  const Worker both{.job_type = "t", .properties = {.tenants = {"a"}, .all_tenants = true}};
  BOOST_TEST(test::contains(test::error_of([&] { state.add_worker(both, nullptr); }), "all_tenants"));
  for (const char* type : {"u", "v"})
    state.add_worker({.job_type = type, .properties = {.all_tenants = true}}, nullptr);
  sidecar.answer();
  for (const int sessions : {0, 1, 2}) {
    BOOST_TEST(std::ranges::count(sidecar.notices, "unsupported", &Notice::code) == sessions);
    sidecar.open_session({});
  }
}

BOOST_AUTO_TEST_SUITE_END()
