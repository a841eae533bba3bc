#pragma once

#include <random>

#include "sidecar/activator/postgres/context.hpp"
#include "sidecar/activator/postgres/waiting.hpp"

namespace jobstream::postgres {

/// Stores the reports in one inbox, and confirms each result after its commit. What arrives during one commit goes
/// into the next, so batches grow with the load and a lone result does not wait.
class Writer {
 public:
  Writer(Context& context, Inbox<Report>& reports) : context_(context), reports_(reports) {}

  /// Once it is told to stop, it tries once more to store all that it has.
  void run(const StopFlag& stop);

 private:
  struct Unstored {
    std::shared_ptr<Partition> partition;
    RunId id;
    Verdict verdict;
    Outcome::Kind outcome_kind;
    std::uint32_t outcome_run;
    bool is_stored = false;
  };
  struct Checkpoint {
    std::shared_ptr<Partition> partition;
    std::uint32_t run;
    Variables value;
  };

  void take(OutcomeReport& report);
  void take(ProgressReport& report);
  void take(Control& control);
  void store_controls();
  void store_outcomes();
  void store_or_split(std::span<Unstored> batch);
  void store_batch(std::span<Unstored> batch);
  void store_checkpoints();

  Context& context_;
  Inbox<Report>& reports_;
  Database database_{context_.options.database_url};
  std::mt19937_64 random_{std::random_device()()};
  std::vector<Unstored> outcomes_;
  /// By job ID.
  std::unordered_map<std::int64_t, Checkpoint> checkpoints_;
  Instant next_checkpoints_at_{};
  std::deque<Control> controls_;
};

}  // namespace jobstream::postgres
