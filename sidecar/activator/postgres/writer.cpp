#include "sidecar/activator/postgres/writer.hpp"

#include <unordered_set>

#include "codec/base/text.hpp"
#include "sidecar/activator/postgres/stored_controls.hpp"

namespace jobstream::postgres {
namespace {

/// A batch's rows then fit the server's default work_mem.
constexpr std::size_t max_batch_outcomes = 4096;
constexpr std::size_t max_batch_bytes = 2 * mebibyte;
/// Handlers may report progress ten times a second, and each write makes a new version of the row.
constexpr std::chrono::seconds checkpoint_interval{1};
constexpr std::size_t max_batch_checkpoints = 1024;
constexpr Millis locked_row_delay{100};

std::string_view state_after(const Verdict& verdict) {
  constexpr std::array<std::string_view, 4> states{"completed", "pending", "dead", "cancelled"};
  return states.at(static_cast<std::size_t>(verdict.kind));
}

}  // namespace

void Writer::run(const StopFlag& stop) {
  for (bool is_last_turn = false; !is_last_turn;) {
    is_last_turn = stop.is_set();
    for (Report& report : reports_.take()) std::visit([this](auto& each) { take(each); }, report);
    try {
      store_controls();
      store_outcomes();
      if (is_last_turn || now() >= next_checkpoints_at_) store_checkpoints();
      const Instant due = std::min(outcomes_.empty() ? never : now() + locked_row_delay,
                                   checkpoints_.empty() ? never : next_checkpoints_at_);
      wait_until(due, stop.fd(), reports_.arrived.fd());
    } catch (const DatabaseError& error) {
      context_.status.on_database_error("store results", error);
      wait_until(now() + pause_after_error, stop.fd());
    }
  }
}

void Writer::take(OutcomeReport& report) {
  checkpoints_.erase(report.id.job_id);
  auto partition = report.partition.lock();
  if (!partition) return;
  const double jitter = std::uniform_real_distribution<>()(random_);
  outcomes_.push_back({std::move(partition), report.id,
                       judge(report.outcome, report.attempts, context_.options.retry, jitter), report.outcome.kind,
                       report.outcome.run});
}

void Writer::take(ProgressReport& report) {
  if (auto partition = report.partition.lock())
    checkpoints_[report.id.job_id] = {std::move(partition), report.id.run, std::move(report.checkpoint)};
}

void Writer::take(Control& control) { controls_.push_back(std::move(control)); }

void Writer::store_controls() {
  for (; !controls_.empty(); controls_.pop_front()) {
    try {
      store_control(database_, controls_.front());
    } catch (const DatabaseError& error) {
      if (!error.is_bad_value()) throw;
      log::write(log::Level::warn, "cannot store the control of {}: {}", codec::excerpt(controls_.front().name),
                 error.what());
    }
  }
}

void Writer::store_outcomes() {
  // A partition is closed before its next term opens, so what is left has one term for each number.
  const auto is_settled = [](const Unstored& each) { return each.is_stored || each.partition->is_closed(); };
  std::erase_if(outcomes_, is_settled);
  // The database then visits each page once, and appends to its indexes.
  std::ranges::sort(outcomes_, {}, [](const Unstored& each) { return each.id.job_id; });
  for (std::span rest(outcomes_); !rest.empty();) {
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < std::min(rest.size(), max_batch_outcomes) && bytes < max_batch_bytes; ++count) {
      const Verdict& verdict = rest[count].verdict;
      bytes += verdict.result.size() + verdict.error.size() + verdict.checkpoint.size();
    }
    store_or_split(rest.first(count));
    rest = rest.subspan(count);
  }
  std::erase_if(outcomes_, is_settled);
}

/// One value that the database cannot hold fails the whole statement, so halving the batch finds whose it is.
void Writer::store_or_split(std::span<Unstored> batch) {
  try {
    store_batch(batch);
  } catch (const DatabaseError& error) {
    if (!error.is_bad_value()) throw;
    if (batch.size() == 1) {
      batch.front().verdict = replace_refused(batch.front().verdict, error.what());
      return store_batch(batch);
    }
    store_or_split(batch.first(batch.size() / 2));
    store_or_split(batch.subspan(batch.size() / 2));
  }
}

void Writer::store_batch(std::span<Unstored> batch) {
  Terms terms;
  Array ids(sql_bigint), runs(sql_bigint), states(sql_text), results(sql_jsonb), errors(sql_text), codes(sql_text),
      checkpoints(sql_bytea), delays_ms(sql_bigint);
  for (const Unstored& each : batch) {
    terms.try_emplace(each.partition->number(), each.partition->term());
    ids.add(each.id.job_id);
    runs.add(each.id.run);
    states.add(state_after(each.verdict));
    results.add_unless_empty(each.verdict.result);
    errors.add_unless_empty(each.verdict.error);
    codes.add_unless_empty(each.verdict.error_code);
    checkpoints.add_unless_empty(each.verdict.checkpoint);
    delays_ms.add(each.verdict.delay.count());
  }
  const auto replies = database_.write(
      {{"SELECT * FROM jobstream.store_outcomes($1::uuid, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        {context_.activator(), numbers_of(terms), terms_of(terms), boolean(context_.options.retention > Millis(0)),
         ids.parameter(), runs.parameter(), states.parameter(), results.parameter(), errors.parameter(),
         codes.parameter(), checkpoints.parameter(), delays_ms.parameter()}}});
  std::unordered_set<std::int64_t> left;
  for (int row = 0; row < replies[0].rows(); ++row) left.insert(replies[0].at(row, 0).bigint());

  std::vector<RunId> stored;
  for (Unstored& each : batch) {
    if (left.contains(each.id.job_id)) continue;
    each.is_stored = true;
    each.partition->confirm(each.id, {.kind = each.outcome_kind, .key = each.id.job_id, .run = each.outcome_run});
    stored.push_back(each.id);
    if (each.verdict.kind == Verdict::Kind::dead)
      log::write(log::Level::warn, "job {} is dead: {}", each.id.job_id, codec::excerpt(each.verdict.error));
    ++context_.status.outcomes.at(static_cast<std::size_t>(each.verdict.kind));
  }
  context_.stored_runs.push(std::move(stored));
}

void Writer::store_checkpoints() {
  std::erase_if(checkpoints_, [](const auto& entry) { return entry.second.partition->is_closed(); });
  while (!checkpoints_.empty()) {
    const auto end = std::ranges::next(checkpoints_.begin(), max_batch_checkpoints, checkpoints_.end());
    Terms terms;
    Array ids(sql_bigint), runs(sql_bigint), values(sql_bytea);
    for (auto entry = checkpoints_.begin(); entry != end; ++entry) {
      const auto& [job_id, checkpoint] = *entry;
      terms.try_emplace(checkpoint.partition->number(), checkpoint.partition->term());
      ids.add(job_id);
      runs.add(checkpoint.run);
      values.add(checkpoint.value.view().msgpack());
    }
    database_.write({{"SELECT jobstream.store_checkpoints($1::uuid, $2, $3, $4, $5, $6)",
                      {context_.activator(), numbers_of(terms), terms_of(terms), ids.parameter(), runs.parameter(),
                       values.parameter()}}});
    checkpoints_.erase(checkpoints_.begin(), end);
    next_checkpoints_at_ = now() + checkpoint_interval;
  }
}

}  // namespace jobstream::postgres
