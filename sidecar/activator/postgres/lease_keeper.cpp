#include "sidecar/activator/postgres/lease_keeper.hpp"

#include "sidecar/activator/postgres/schema.hpp"
#include "sidecar/activator/postgres/stored_controls.hpp"

namespace jobstream::postgres {
namespace {

/// Each renewal also looks for partitions to take and controls to pass on.
constexpr Millis max_renewal_interval{500};
constexpr int min_renewals_per_lease = 10;
constexpr const char* select_leave = "SELECT jobstream.leave($1::uuid)";

}  // namespace

void LeaseKeeper::run(const StopFlag& stop) {
  const Millis interval = std::min(max_renewal_interval, context_.options.partition_lease / min_renewals_per_lease);
  Status& status = context_.status;
  while (!stop.is_set()) {
    context_.holdings.renewal_wanted.clear();
    context_.sidecar.check_not_refused();
    try {
      // The error may have come from a function that a newer schema has changed.
      if (!status.is_database_up) check_schema(database_);
      renew();
      if (!status.is_database_up.exchange(true)) log::write(log::Level::info, "the database is back");
    } catch (const DatabaseError& error) {
      status.is_database_up = false;
      status.on_database_error("renew the lease", error);
    }
    wait_until(now() + interval, stop.fd(), context_.holdings.renewal_wanted.fd());
  }
}

void LeaseKeeper::renew() {
  const Options& options = context_.options;
  const Instant began = now();
  const bool may_hold = context_.sidecar.is_sidecar_usable();
  Statement lease{select_leave, {context_.activator()}};
  if (may_hold) {
    lease = {"SELECT number, term FROM jobstream.renew_lease($1::uuid, $2, $3, $4, $5)",
             {context_.activator(), text(options.connection.name), bigint(options.partition_lease.count()),
              numbers_of(context_.holdings.dropped()), boolean(began < joins_at_)}};
  }
  const auto results = database_.write({{select_schema_version}, lease, {select_controls_digest}});
  check_schema_version(results[0].only().integer());
  // A partition must not open before the pod knows of a stored pause.
  if (const std::string_view digest = results[2].only().bytes(); digest != controls_digest_) {
    context_.sidecar.merge_controls(load_controls(database_));
    controls_digest_ = digest;
  }
  Terms held;
  for (int row = 0; may_hold && row < results[1].rows(); ++row)
    held.emplace(results[1].at(row, 0).integer(), results[1].at(row, 1).bigint());
  const bool has_lease = may_hold && (began >= joins_at_ || !held.empty());
  context_.status.lease_ends_at = has_lease ? began + options.partition_lease : Instant();
  publish(std::move(held));
}

void LeaseKeeper::publish(Terms held) {
  if (held == context_.holdings.held()) return;
  std::vector<std::int32_t> numbers;
  for (const auto& [number, term] : held) numbers.push_back(number);
  log::write(log::Level::info, "holding {} of {} partitions: [{}]", held.size(), context_.status.partitions.load(),
             fmt::join(numbers, ", "));
  context_.holdings.set(std::move(held));
}

void LeaseKeeper::leave() {
  context_.status.lease_ends_at = Instant();
  try {
    database_.write({{select_leave, {context_.activator()}}});
    publish({});
  } catch (const DatabaseError& error) {
    log::write(log::Level::warn, "cannot release the partitions, so they move when the lease ends: {}", error.what());
  }
}

}  // namespace jobstream::postgres
