#include "sidecar/activator/postgres/reader.hpp"

#include "sidecar/activator/postgres/job_columns.hpp"

namespace jobstream::postgres {
namespace {

/// One transaction's hint stands for others that commit a moment later. So polls follow a sign of work quickly, and
/// then ever more slowly.
constexpr Millis first_poll_delay{2};
/// So that a turn stays short, and news is not kept waiting.
constexpr int max_reads_per_turn = 4;
constexpr int max_counts_per_turn = 8;
constexpr Millis wait_for_renewal{50};

}  // namespace

Reader::~Reader() {
  for (const auto& [number, partition] : partitions_) partition->close();
}

void Reader::run(const StopFlag& stop) {
  while (!stop.is_set()) {
    context_.status.reader_turned_at = now();
    try {
      const Instant due = turn();
      context_.status.jobs_in_flight = read_ahead_.jobs_in_flight();
      wait_until(due, stop.fd(), context_.holdings.changed.fd(), context_.stored_runs.arrived.fd(), database_.socket());
    } catch (const DatabaseError& error) {
      context_.status.on_database_error("read jobs", error);
      feed_.reset();
      wait_until(now() + pause_after_error, stop.fd());
    }
  }
}

Instant Reader::turn() {
  context_.holdings.changed.clear();
  const Terms held = context_.holdings.held();
  close_lost_partitions(held);
  release_stored_runs();
  if (!feed_) listen();
  open_gained_partitions(held);
  take_hints();
  if (terms_.empty()) return never;
  if (now() >= next_poll_at_) poll();
  bool has_more = feed_->scan();
  count_slots();
  if (!has_more && partitions_to_sweep_.any()) read_ahead_.sweep(std::exchange(partitions_to_sweep_, {}));
  for (int reads = 1; const auto read = read_ahead_.next_read(now()); ++reads) {
    if (!read_jobs(*read)) {
      context_.holdings.renewal_wanted.signal();
      return now() + wait_for_renewal;
    }
    if (reads == max_reads_per_turn) {
      has_more = true;
      break;
    }
  }
  // A hint that came with a reply has left the socket already.
  take_hints();
  return has_more ? now() : std::min(next_poll_at_, read_ahead_.next_count_at());
}

void Reader::close_lost_partitions(const Terms& held) {
  std::erase_if(terms_, [&](const Terms::value_type& open) {
    const auto found = held.find(open.first);
    if (found != held.end() && found->second == open.second) return false;
    partitions_.extract(open.first).mapped()->close();
    read_ahead_.on_partition_lost(open.first);
    partitions_to_sweep_.reset(static_cast<std::size_t>(open.first));
    return true;
  });
  context_.status.partitions_held = terms_.size();
}

void Reader::open_gained_partitions(const Terms& held) {
  if (held.size() == terms_.size()) return;
  // The new terms are committed, so no earlier holder can read a job with a higher ID.
  const std::int64_t last_id = database_.read({{"SELECT last_value FROM jobstream.job_ids"}})[0].only().bigint();
  const GatewayStreamer::Options options = context_.sidecar.streamer_options();
  for (const auto& [number, term] : held) {
    if (!terms_.emplace(number, term).second) continue;
    partitions_to_sweep_[static_cast<std::size_t>(number)] = term > 1;
    const Partition::Tenure tenure{number, term, term == 1 ? 0 : last_id};
    partitions_[number] =
        std::make_shared<Partition>(tenure, context_.group, options, context_.reports_of(number), context_.holdings);
  }
  read_ahead_.on_partition_gained();
  feed_->request_scan();
  next_poll_at_ = now();
  context_.status.partitions_held = terms_.size();
}

void Reader::release_stored_runs() {
  const Instant released_at = now();
  for (const std::vector<RunId>& runs : context_.stored_runs.take()) {
    for (const RunId run : runs) read_ahead_.release(run, released_at);
  }
}

void Reader::listen() {
  if (!database_.listen("jobstream") && !std::exchange(has_told_of_pooler_, true)) {
    log::write(log::Level::info, "the database is behind a pooler, so new jobs are found by polling every {} ms",
               context_.options.poll_interval.count());
  }
  feed_.emplace(database_, read_ahead_);
  next_poll_at_ = now();
}

void Reader::take_hints() {
  database_.take_notifications([this](std::string_view hint) {
    if (hint == "partitions") return context_.holdings.renewal_wanted.signal();
    next_poll_at_ = now();
    poll_delay_ = Millis(0);
  });
}

void Reader::poll() {
  const JobFeed::News news = feed_->poll(terms_, select_holds(), std::bind_front(&Reader::offer, this));
  for (const auto& [number, job_id] : news.cancellations) partitions_.at(number)->cancel(job_id);
  poll_delay_ = news.has_jobs ? first_poll_delay : std::max(2 * poll_delay_, first_poll_delay);
  poll_delay_ = std::min(poll_delay_, context_.options.poll_interval);
  next_poll_at_ = now() + poll_delay_;
}

void Reader::count_slots() {
  for (int counts = 0; counts < max_counts_per_turn; ++counts) {
    const auto job_type = read_ahead_.take_type_to_count(now());
    if (!job_type) return;
    auto slots = context_.sidecar.count_slots(*job_type);
    read_ahead_.on_slots_counted(*job_type, std::move(slots), now());
  }
}

/// Returns false if one of the terms is over, in which case nothing that was read counts.
bool Reader::read_jobs(const Read& read) {
  Array numbers(sql_bigint);
  for (const auto& [number, term] : terms_) {
    if (read.partitions[static_cast<std::size_t>(number)]) numbers.add(number);
  }
  Array skipped_keys(sql_text);
  for (const std::string& key : read.skipped_keys) skipped_keys.add(key);
  const auto results =
      database_.read({select_holds(),
                      {"SELECT * FROM jobstream.read_lane($1, $2, $3, nullif($4, ''), $5, $6, $7, $8, $9, $10)",
                       {numbers.parameter(), text(read.job_type), text(read.tenant), text(read.only_key),
                        skipped_keys.parameter(), bytea(read.range.first.bytes()), bytea(read.range.last.bytes()),
                        feed_->due_by(), bigint(read.max_jobs), bigint(read.max_bytes)}}});
  if (!results[0].only().boolean()) return false;
  std::vector<JobRow> rows;
  rows.reserve(static_cast<std::size_t>(results[1].rows()));
  for (int row = 0; row < results[1].rows(); ++row) rows.push_back(job_row_at(results[1], row));
  for (const JobRow* row : read_ahead_.accept(read, rows, now())) offer(read.job_type, read.tenant, *row);
  return true;
}

Statement Reader::select_holds() const {
  return {"SELECT jobstream.holds($1::uuid, $2, $3)", {context_.activator(), numbers_of(terms_), terms_of(terms_)}};
}

void Reader::offer(const std::string& job_type, const std::string& tenant, const JobRow& row) {
  partitions_.at(row.partition)->offer(job_type, tenant, row);
}

}  // namespace jobstream::postgres
