#include "sidecar/activator/postgres/sidecar_watch.hpp"

#include "sidecar/activator/postgres/waiting.hpp"

namespace jobstream::postgres {
namespace {

/// Long enough for a sidecar's restart, which is not worth moving partitions for.
constexpr std::chrono::seconds absence_allowed{2};
constexpr Millis count_timeout{100};

}  // namespace

SidecarWatch::SidecarWatch(const Options& options, const Identity& identity, StreamerGroup& group,
                           Inbox<Report>& reports, Holdings& holdings, Status& status)
    : options_(options), identity_(identity), group_(group), reports_(reports), holdings_(holdings), status_(status) {
  connect();
}

SidecarWatch::~SidecarWatch() { streamer_->close(); }

GatewayStreamer::Options SidecarWatch::streamer_options() const {
  GatewayStreamer::Options options{.endpoint = options_.endpoint, .connection = options_.connection};
  options.connection.name = identity_.broker_prefix;
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, control] : controls_) options.controls.push_back(control);
  return options;
}

void SidecarWatch::connect() {
  GatewayStreamer::Options options = streamer_options();
  options.connection.name += "pod-" + identity_.activator_id.substr(0, identity_.activator_id.find('-'));
  options.connection.on_notice = [this](const Notice& notice) { on_notice(notice); };
  options.on_control = [this](const Control& control) {
    if (remember(control)) reports_.push(control);
  };
  auto streamer = std::make_shared<GatewayStreamer>(group_, std::move(options));
  const std::scoped_lock lock(mutex_);
  streamer_.swap(streamer);
}

void SidecarWatch::on_notice(const Notice& notice) {
  if (notice.kind == Notice::Kind::closed) return;
  if (notice.kind == Notice::Kind::refused) return log::write(log::Level::warn, "{}", notice.message);
  const bool is_up = notice.kind == Notice::Kind::connected;
  const bool was_up = status_.is_sidecar_up.exchange(is_up);
  if (is_up != was_up) usable_until_ = is_up ? never : now() + absence_allowed;
  if (notice.kind == Notice::Kind::failed) {
    const std::scoped_lock lock(mutex_);
    refusal_ = notice;
  } else if (is_up != was_up || (!is_up && trouble_lines_.allows_line())) {
    log::write(is_up ? log::Level::info : log::Level::warn, "{}", notice.message);
  }
  if (is_up && !was_up) holdings_.renewal_wanted.signal();
}

bool SidecarWatch::is_sidecar_usable() const { return now() < usable_until_.load(); }

void SidecarWatch::check_not_refused() const {
  const std::scoped_lock lock(mutex_);
  if (refusal_) throw Error(refusal_->code, refusal_->message);
}

std::optional<Slots> SidecarWatch::count_slots(std::string_view job_type) const {
  if (!status_.is_sidecar_up) return std::nullopt;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<GatewayStreamer> streamer = streamer_;
  lock.unlock();
  Slots slots;
  try {
    for (const GatewayStream& stream : streamer->streams(job_type, {}, count_timeout)) {
      std::size_t count = 0;
      // A gateway that serves several sidecars sets its capacity to 0 while it is busy, and pulls.
      for (const auto& worker : stream.workers()) count += std::max(worker.capacity, worker.active);
      const Properties& properties = stream.properties();
      if (properties.all_tenants) slots.for_all_tenants = slots.for_all_tenants.value_or(0) + count;
      for (const std::string& tenant : properties.tenants) slots.by_tenant[tenant] += count;
    }
  } catch (const Error&) {
    return std::nullopt;
  } catch (const std::invalid_argument&) {
    // No worker can have such a type. Its jobs fail when they are offered.
  }
  return slots;
}

bool SidecarWatch::remember(const Control& control) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = controls_.try_emplace({control.kind, control.name}, control);
  if (!is_new && known->second.set_at_unix_ms >= control.set_at_unix_ms) return false;
  known->second = control;
  return true;
}

void SidecarWatch::merge_controls(const std::vector<Control>& stored) {
  bool has_news = false;
  for (const Control& control : stored) has_news |= remember(control);
  if (!has_news) return;
  // Only a new client can be given a control as it was set, with its time and its author.
  streamer_->close();
  connect();
}

}  // namespace jobstream::postgres
