#include "sidecar/activator/postgres/pod.hpp"

#include <absl/cleanup/cleanup.h>

#include <list>
#include <thread>

#include "sidecar/activator/postgres/housekeeper.hpp"
#include "sidecar/activator/postgres/lease_keeper.hpp"
#include "sidecar/activator/postgres/reader.hpp"
#include "sidecar/activator/postgres/schema.hpp"
#include "sidecar/activator/postgres/writer.hpp"

namespace jobstream::postgres {
namespace {

class StoppableThread {
 public:
  explicit StoppableThread(const std::function<void(const StopFlag&)>& run) : thread_(run, std::cref(stop_)) {}
  StoppableThread(const StoppableThread&) = delete;
  StoppableThread& operator=(const StoppableThread&) = delete;
  ~StoppableThread() {
    stop_.set();
    thread_.join();
  }

 private:
  StopFlag stop_;
  std::thread thread_;
};

/// Absent if it was told to stop first.
std::optional<Identity> wait_for_database(Database& database, Status& status, const StopFlag& stop) {
  for (; !stop.is_set(); wait_until(now() + pause_after_error, stop.fd())) {
    try {
      check_schema(database);
      const auto results =
          database.read({{"SELECT gen_random_uuid()::text, installation, partitions FROM jobstream.settings"}});
      status.partitions = static_cast<std::size_t>(results[0].at(0, 2).integer());
      status.is_database_up = true;
      return Identity{std::string(results[0].at(0, 0).bytes()), fmt::format("pg-{}-", results[0].at(0, 1).bytes())};
    } catch (const DatabaseError& error) {
      if (error.is_refusal()) throw;
      status.on_database_error("reach the database", error);
    }
  }
  return std::nullopt;
}

}  // namespace

void run_pod(const Options& options, Status& status, const StopFlag& stop) {
  Database database(options.database_url);
  auto identity = wait_for_database(database, status, stop);
  if (!identity) return;
  Context context(options, std::move(*identity), status);
  LeaseKeeper keeper(context, database);
  Reader reader(context);

  // These end from the last to the first: nothing more is offered, the results at hand are stored, and the partitions
  // are released. Only then is there time for a slow count to finish.
  const StoppableThread housekeeping([&](const StopFlag& own_stop) { keep_house(context, own_stop); });
  const absl::Cleanup leave = [&] { keeper.leave(); };
  std::list<StoppableThread> writing;
  for (Inbox<Report>& reports : context.reports)
    writing.emplace_back([&](const StopFlag& own_stop) { Writer(context, reports).run(own_stop); });
  const StoppableThread reading([&](const StopFlag& own_stop) { reader.run(own_stop); });
  keeper.run(stop);
}

}  // namespace jobstream::postgres
