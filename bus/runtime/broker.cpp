#include "jobstream/broker.hpp"

#include "bus/runtime/broker_callbacks.hpp"
#include "codec/msgpack/map_builder.hpp"

namespace jobstream {

std::string Outcome::to_json() const {
  constexpr std::array names{"completed", "failed", "returned", "abandoned"};
  codec::MapBuilder event;
  event.add("event", names[static_cast<std::size_t>(kind)]).add("key", codec::KeyView::of(key));
  if (kind == Kind::failed) event.add("error", error);
  if (!code.empty()) event.add("code", code);
  if (retry_after) event.add("retry_after_ms", *retry_after);
  if (!reason.empty()) event.add("reason", reason);
  if (!variables.empty()) event.add("variables", codec::Packed{variables.view().msgpack()});
  if (waited) event.add("waited_ms", *waited);
  if (ran) event.add("ran_ms", *ran);
  return event.to_json();
}

GatewayStream::GatewayStream(std::shared_ptr<bus::BrokerCallbacks> callbacks, Value stream)
    : callbacks_(std::move(callbacks)),
      number_(stream["stream"].as<std::uint64_t>()),
      gateway_(stream["gateway"].as<std::string>()),
      properties_(codec::read_properties(stream["properties"])) {
  for (const Value worker : stream["workers"].items()) {
    workers_.push_back({worker["worker_id"].as<std::string>(), worker["capacity"].as<std::uint32_t>(),
                        worker["active"].as<std::uint32_t>(), worker["revoked"].as<std::uint32_t>()});
  }
}

Admission GatewayStream::push(const Offer& offer) const { return callbacks_->offer(offer, number_, true); }

StreamerGroup::StreamerGroup() : threads_(bus::make_shared_at_home<bus::BrokerThreads>()) {}

GatewayStreamer::GatewayStreamer(Options options)
    : callbacks_(bus::make_shared_at_home<bus::BrokerCallbacks>(nullptr, std::move(options))) {}

GatewayStreamer::GatewayStreamer(StreamerGroup& group, Options options)
    : callbacks_(bus::make_shared_at_home<bus::BrokerCallbacks>(group.threads_, std::move(options))) {}

GatewayStreamer::~GatewayStreamer() { callbacks_->stop(); }

Admission GatewayStreamer::offer(const Offer& offer) { return callbacks_->offer(offer, std::nullopt, true); }

Admission GatewayStreamer::try_offer(const Offer& offer) { return callbacks_->offer(offer, std::nullopt, false); }

void GatewayStreamer::cancel(const Key& key) { callbacks_->engine().cancel(key); }

void GatewayStreamer::confirm(const Outcome& outcome) { callbacks_->engine().confirm(outcome); }

void GatewayStreamer::pause(std::string_view job_type, std::optional<std::chrono::milliseconds> duration) {
  codec::require_label("job_type", job_type);
  if (duration && (*duration < Millis(1) || *duration > codec::max_pause))
    throw std::invalid_argument("a pause's duration must be from 1 ms to 365 days");
  callbacks_->engine().set_control({.kind = Control::Kind::pause, .name = std::string(job_type)}, duration);
}

void GatewayStreamer::resume(std::string_view job_type) {
  codec::require_label("job_type", job_type);
  callbacks_->engine().set_control({.kind = Control::Kind::pause, .name = std::string(job_type), .lifted = true});
}

void GatewayStreamer::limit(std::string_view job_type, std::optional<double> per_second) {
  codec::require_label("job_type", job_type);
  if (per_second && !codec::is_rate(*per_second))
    throw std::invalid_argument("per_second must be " + std::string(codec::rate_rule));
  callbacks_->engine().set_control({.kind = Control::Kind::rate,
                                    .name = std::string(job_type),
                                    .lifted = !per_second,
                                    .per_second = per_second.value_or(0)});
}

std::vector<GatewayStream> GatewayStreamer::streams(std::string_view job_type, std::optional<std::string_view> tenant,
                                                    std::chrono::milliseconds timeout) {
  codec::require_label("job_type", job_type);
  if (tenant) codec::require_label("tenant", *tenant);
  const auto draft = [&] {
    codec::RequestDraft request(codec::Op::find_workers);
    request.field("job_type", job_type);
    if (tenant) request.field("tenant", *tenant);
    return request;
  };
  const std::string reply = callbacks_->engine().call(draft, std::min(timeout, codec::max_lease));
  std::vector<GatewayStream> found;
  for (const Value stream : Value(reply)["streams"].items()) found.push_back(GatewayStream(callbacks_, stream));
  return found;
}

bool GatewayStreamer::wait_until_idle(std::chrono::milliseconds timeout) {
  return callbacks_->wait_until_idle(timeout);
}

void GatewayStreamer::close() { callbacks_->close(); }

void GatewayStreamer::wait() { callbacks_->wait_until_closed(); }

}  // namespace jobstream
