#include "bus/runtime/operator_client.hpp"

#include "bus/runtime/io_loop.hpp"

namespace jobstream::bus {

using namespace std::chrono_literals;
using codec::Op;
using codec::RequestDraft;

struct OperatorClient::Engine {
  explicit Engine(Connection connection) : loop(std::move(connection), codec::Role::operator_) {}

  Variables call(const std::function<RequestDraft()>& draft) {
    auto lock = loop.lock();
    // Being refused a few times in a row is as good as a time-out, and quicker to report.
    const auto decided = [this] { return session->is_open() || session->is_over() || session->failed_dials() >= 5; };
    loop.changed().wait_for(lock, 1600ms, decided);
    return Variables(Value(loop.call(lock, *session, draft, session->is_open() ? 10s : 0s)));
  }

  IoLoop loop;
  std::optional<Session> session;
  bool closing = false;
};

OperatorClient::OperatorClient(std::string_view endpoint, Connection connection) {
  engine_ = std::make_unique<Engine>(std::move(connection));
  Engine& engine = *engine_;
  engine.loop.connect(Endpoint::parse_remote(endpoint),
                      [&](Session::Setup setup) -> Session& { return engine.session.emplace(std::move(setup)); });
  engine.loop.start([&engine](Instant now) {
    if (engine.closing) engine.session->leave(now);
    engine.session->advance(now);
    // Trouble reaches the caller as exceptions instead.
    engine.loop.take_notices();
    return engine.session->next_due();
  });
}

OperatorClient::~OperatorClient() {
  auto lock = engine_->loop.lock();
  engine_->closing = true;
  engine_->loop.wake();
  engine_->loop.changed().wait(lock, [this] { return engine_->session->is_over(); });
  lock.unlock();
  engine_->loop.stop();
}

Variables OperatorClient::status() {
  return engine_->call([] { return RequestDraft(Op::status); });
}

Variables OperatorClient::find_job(const Key& key) {
  return engine_->call([&] { return std::move(RequestDraft(Op::find_job).field("key", codec::KeyView::of(key))); });
}

Variables OperatorClient::evict(std::string_view gateway, std::optional<std::string_view> epoch) {
  return engine_->call([&] {
    RequestDraft request(Op::evict);
    request.field("gateway", gateway);
    if (epoch) request.field("epoch", *epoch);
    return request;
  });
}

void OperatorClient::drain() {
  const Session& session = *engine_->session;
  std::uint64_t asked_in = 0;
  engine_->call([&] {
    asked_in = session.sessions_opened();
    return RequestDraft(Op::drain);
  });
  auto lock = engine_->loop.lock();
  // A lost session proves nothing. The drain is over when the port is closed, or a sidecar that is not draining has it.
  engine_->loop.changed().wait(lock, [&] {
    const bool restarted = session.sessions_opened() > asked_in && !session.welcome().draining;
    return restarted || session.failed_dials() >= 2 || session.is_over();
  });
}

}  // namespace jobstream::bus
