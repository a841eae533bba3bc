// Clients in a process that forks, runs out of descriptors, or has a stderr that no one reads.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "bus/runtime/notice_printer.hpp"
#include "bus/zmq/descriptor.hpp"
#include "bus/zmq/keys.hpp"
#include "bus/zmq/spare_descriptors.hpp"
#include "tests/bus/c_rig.hpp"
#include "tests/check.hpp"

using namespace jobstream;
using namespace jobstream::test;

namespace {

/// Whether `action` returns true in a forked child, and does not hang.
bool holds_in_child(const std::function<bool()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGALRM, SIG_DFL);
    alarm(30);
    _exit(action() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

/// While it lasts, the process can open no descriptor.
class DescriptorFamine {
 public:
  DescriptorFamine() {
    getrlimit(RLIMIT_NOFILE, &usual_);
    // poll() refuses more entries than the limit, so that stays above what the sidecar has.
    const rlimit low{128, usual_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    for (int fd = 0; (fd = dup(STDOUT_FILENO)) >= 0;) taken_.emplace_back(fd);
  }
  DescriptorFamine(const DescriptorFamine&) = delete;
  DescriptorFamine& operator=(const DescriptorFamine&) = delete;
  ~DescriptorFamine() { setrlimit(RLIMIT_NOFILE, &usual_); }

  void spare_one() { taken_.pop_back(); }

 private:
  rlimit usual_{};
  std::vector<bus::Descriptor> taken_;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(host_process)

BOOST_AUTO_TEST_CASE(a_forked_child_gets_errors_from_the_c_api_and_may_free_its_clients) {
  const LiveSidecar sidecar;
  const CGateway gateway;
  const CBroker broker(sidecar.endpoint());
  gateway.serve(sidecar.endpoint(), c_worker());
  broker.offer(c_offer(1));
  BOOST_TEST(holds_in_child([&] {
    jobstream_gateway_event job{};
    jobstream_broker_event outcome{};
    std::size_t count = 0;
    const std::array errors{jobstream_gateway_poll(gateway.handle, &job, sizeof job, 1, &count),
                            jobstream_broker_poll(broker.handle, &outcome, sizeof outcome, 1, &count),
                            jobstream_gateway_close(gateway.handle, 0), jobstream_broker_close(broker.handle)};
    jobstream_gateway_free(gateway.handle);
    jobstream_broker_free(broker.handle);
    return std::ranges::all_of(errors, [](auto* error) { return status_of(error).starts_with("forked"); });
  }));
  gateway.report(c_report(gateway.await(JOBSTREAM_JOB).job));
  BOOST_TEST(broker.await(JOBSTREAM_COMPLETED).key.number == 1U);
}

BOOST_AUTO_TEST_CASE(a_forked_child_may_destroy_every_client_and_the_parent_goes_on) {
  const LiveSidecar sidecar;
  Inbox<Outcome> outcomes;
  Inbox<Job> jobs;
  const GatewayStreamer::Options options{.endpoint = sidecar.endpoint(), .on_outcome = outcomes.sink()};
  auto group = std::make_unique<StreamerGroup>();
  auto grouped = std::make_unique<GatewayStreamer>(*group, options);
  auto lone = std::make_unique<GatewayStreamer>(options);
  auto gateway = std::make_unique<Gateway>();
  gateway->add_worker({"pay"}, jobs.sink());
  gateway->add_sidecar(sidecar.endpoint());
  lone->offer({1, "pay"});
  auto job = std::make_unique<Job>(jobs.take());
  std::vector<GatewayStream> streams = lone->streams("pay");

  BOOST_TEST(holds_in_child([&] {
    const bool refuses = contains(error_of<std::logic_error>([&] { gateway->wait(); }), "in a child");
    gateway->close();
    lone->close();
    gateway.reset();
    job.reset();
    lone.reset();
    streams.clear();
    grouped.reset();
    group.reset();
    return refuses;
  }));
  job->complete();
  BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);
}

// The sanitizers cannot follow a child that starts threads when its parent had some.
#ifndef JOBSTREAM_SANITIZED
BOOST_FIXTURE_TEST_CASE(a_forked_child_may_make_clients_though_its_parents_have_every_context, LiveRig) {
  const std::list<Gateway> others(std::thread::hardware_concurrency());
  broker.offer({1, "pay"});
  BOOST_TEST(holds_in_child([this] {
    Inbox<Job> own_jobs;
    Gateway own;
    own.add_worker({"pay"}, own_jobs.sink());
    own.add_sidecar(sidecar.endpoint());
    return own_jobs.take().complete();
  }));
  BOOST_CHECK(outcomes.take().kind == Outcome::Kind::completed);
}
#endif

// UndefinedBehaviorSanitizer, which the asan build has too, needs a pipe to check a virtual call. Without a free
// descriptor it reports sound objects as invalid.
#ifndef __SANITIZE_ADDRESS__
BOOST_AUTO_TEST_CASE(a_client_out_of_descriptors_says_so_and_recovers) {
  const std::string path = "ipc:///tmp/jobstream-" + bus::random_id();
  Inbox<Notice> notices;
  Gateway gateway({.on_notice = notices.sink()});
  std::vector<std::string> messages;
  {
    DescriptorFamine famine;
    for (int spare = 0; spare < 4; ++spare, famine.spare_one())
      messages.push_back(error_of<std::system_error>([] { const Gateway another; }));
  }
  {
    const DescriptorFamine famine;
    gateway.add_sidecar(path);
    messages.push_back(notices.take().message);
  }
  for (const std::string& message : messages) BOOST_TEST(contains(message, "out of file descriptors"));
  const LiveSidecar sidecar({}, path);
  until([&] { return notices.take().kind == Notice::Kind::connected; });
}
#endif

BOOST_AUTO_TEST_CASE(the_default_notice_printer_drops_what_stderr_has_no_room_for) {
  Connection connection;
  const auto print = bus::take_notice_callback(connection);
  const Notice notice{Notice::Kind::disconnected, "", "", std::string(1000, 'x')};
  for (const bool is_pipe : {true, false}) {
    std::array<int, 2> ends{};
    BOOST_REQUIRE((is_pipe ? pipe(ends.data()) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data())) == 0);
    const bus::Descriptor reader(ends[0]);
    const bus::Descriptor writer(ends[1]);
    const bus::Descriptor usual(dup(STDERR_FILENO));
    fcntl(reader.get(), F_SETFL, O_NONBLOCK);
    dup2(writer.get(), STDERR_FILENO);
    for (int line = 0; line < 5000; ++line) print(notice);
    std::string text(mebibyte, '\0');
    while (read(reader.get(), text.data(), text.size()) > 0) {
    }
    print(notice);
    text.resize(static_cast<std::size_t>(std::max<ssize_t>(read(reader.get(), text.data(), text.size()), 0)));
    dup2(usual.get(), STDERR_FILENO);
    BOOST_TEST(text.starts_with("jobstream: dropped "));
    BOOST_TEST(text.ends_with("\njobstream: " + notice.message + '\n'));
  }
}

BOOST_AUTO_TEST_SUITE_END()
