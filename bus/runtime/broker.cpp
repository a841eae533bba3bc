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

void GatewayStreamer::confirm(const Outcome& outcome) { callbacks_->confirm(outcome); }

void GatewayStreamer::pause(std::string_view job_type, std::optional<std::chrono::milliseconds> duration) {
  callbacks_->engine().pause(job_type, duration);
}

void GatewayStreamer::resume(std::string_view job_type) { callbacks_->engine().resume(job_type); }

void GatewayStreamer::limit(std::string_view job_type, std::optional<double> per_second) {
  callbacks_->engine().limit(job_type, per_second);
}

std::vector<GatewayStream> GatewayStreamer::streams(std::string_view job_type, std::optional<std::string_view> tenant,
                                                    std::chrono::milliseconds timeout) {
  const std::string listed = callbacks_->engine().find_streams(job_type, tenant, timeout);
  std::vector<GatewayStream> found;
  for (const Value stream : Value(listed).items()) found.push_back(GatewayStream(callbacks_, stream));
  return found;
}

bool GatewayStreamer::wait_until_idle(std::chrono::milliseconds timeout) {
  return callbacks_->wait_until_idle(timeout);
}

void GatewayStreamer::close() { callbacks_->close(); }

void GatewayStreamer::wait() { callbacks_->wait_until_closed(); }

}  // namespace jobstream
