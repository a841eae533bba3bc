#include "bus/gateway/sidecar_link.hpp"

#include <algorithm>
#include <set>

#include "bus/gateway/result_notices.hpp"
#include "codec/base/marks.hpp"

namespace jobstream::bus {
namespace {

constexpr Millis results_notice_pause{1000};

}  // namespace

void SidecarLink::complete_hello(codec::Hello& hello) const {
  hello.features = {
      .moves = true, .confirmations = true, .pulls = true, .steering = true, .folding = true, .large_pushes = true};
}

std::optional<Millis> SidecarLink::shortest_hold_left() const {
  std::optional<Millis> shortest;
  for (const Task& task : tasks_.unfinished) {
    if (task.worker == nullptr) continue;
    const auto ran = std::chrono::duration_cast<Millis>(lost_at() - task.started_at);
    const Millis hold = codec::hold_for(task.worker->registration.properties, task.worker->reclaim_grows, ran,
                                        welcome().session_timeout);
    const auto left = std::chrono::ceil<Millis>(lost_at() + hold - now());
    if (left > Millis(0)) shortest = std::min(left, shortest.value_or(left));
  }
  return shortest;
}

void SidecarLink::on_open() {
  tasks_.takes_declines = welcome().features.pulls;
  overseer_.on_open(*this, now());
  // Workers with tasks go first, because their jobs are held for a short time only.
  queue_claims();
  std::set<const LocalWorker*> registered;
  for (const WorkerRequest& request : worker_requests_) registered.insert(request.worker.get());
  for (const auto& [id, worker] : workers_.all()) {
    if (!worker->removed && !registered.contains(worker.get())) announce(worker);
  }
}

void SidecarLink::on_lost() {
  results_told_ = 0;
  // Most sessions are replaced at once, which is not worth a word about their results.
  tell_results_at_ = now() + results_notice_pause;
  worker_requests_.clear();
  refused_workers_ = {};
  early_words_.clear();
  unanswered_calls_.clear();
  unsent_deposals_.merge(std::exchange(unanswered_deposals_, {}));
  worker_requests_unanswered_ = report_batches_unanswered_ = progress_batches_unanswered_ = departures_unanswered_ = 0;
  lease_requests_answered_ = lease_requests_sent_;
  subscribed_ = departure_sent_ = false;
  table_.on_session_lost(tasks_);
  // A later namespace of that name is another world, in which the keys may mean other jobs.
  if (std::exchange(is_namespace_closed_, false)) table_.drop_results(tasks_);
}

void SidecarLink::on_over() {
  on_lost();
  abandon_unfinished();
  std::vector<Key> dropped;
  for (Undelivered& result : std::exchange(undelivered_, {})) dropped.push_back(std::move(result.key));
  if (!dropped.empty()) table_.notify(results_dropped(endpoint(), dropped));
  overseer_.on_over(*this, now());
}

void SidecarLink::abandon_unfinished() {
  for (const Task& task : tasks_.unfinished) {
    if (task.has_result()) undelivered_.push_back({task.job_key, task.report_batch});
  }
  table_.on_session_lost(tasks_);
  table_.abandon_unfinished(tasks_);
}

void SidecarLink::on_push(const codec::Push& push) {
  EarlyWord early{lease_requests_sent_, table_.on_result_states(tasks_, push.results, now())};
  if (push.roster) overseer_.on_roster(*this, *push.roster);
  if (!push.announcements.empty()) overseer_.on_announcements(*this, push.announcements);
  std::ranges::copy_if(push.announcements, std::back_inserter(unanswered_calls_),
                       [](const codec::Announcement& announcement) { return announcement.call != 0; });
  take_jobs(push);
  if (!push.revoked.empty()) {
    revoke(push.revoked);
    if (worker_requests_unanswered_ > 0) early.revoked = push.revoked;
  }
  if (!early.empty() && lease_requests_answered_ < lease_requests_sent_) {
    mark<"a push overtakes a reply">();
    early_words_.push_back(std::move(early));
  }
  is_namespace_closed_ = push.ended == codec::name_of(codec::Ending::namespace_closed);
}

void SidecarLink::take_jobs(const codec::Push& push) {
  for (auto first = push.jobs.begin(); first != push.jobs.end();) {
    const auto last =
        std::find_if(first, push.jobs.end(), [&](const auto& job) { return job.group_index != first->group_index; });
    const codec::PushGroup& group = push.groups[first->group_index];
    const bool is_deposed = overseer_.is_deposed(group.broker, group.term);
    if (is_deposed) {
      mark<"a deposed leader's job is not started">();
      depose(group.broker, overseer_.highest_term(group.broker));
    }
    table_.on_pushed(tasks_, group, {first, last}, is_deposed, now());
    first = last;
  }
}

void SidecarLink::revoke(std::vector<std::uint64_t> leases) {
  // Revocations are rare and come in batches, so one walk for each batch beats an index that every job pays for.
  std::ranges::sort(leases);
  for (Task& task : tasks_.unfinished) {
    if (std::ranges::binary_search(leases, task.lease)) table_.on_revoked(task);
  }
}

void SidecarLink::on_lease_request_answered() {
  ++lease_requests_answered_;
  while (!early_words_.empty() && early_words_.front().requests <= lease_requests_answered_) {
    EarlyWord& word = early_words_.front();
    table_.on_result_states(tasks_, word.results, now());
    if (!word.revoked.empty()) revoke(std::move(word.revoked));
    early_words_.pop_front();
  }
}

void SidecarLink::announce(Workers::Ref worker) {
  if (is_open() && !is_closing()) worker_requests_.push_back({WorkerRequest::Kind::announce, std::move(worker)});
}

void SidecarLink::announce_all() {
  for (const auto& [id, worker] : workers_.all()) {
    if (!worker->removed) announce(worker);
  }
}

void SidecarLink::depose(std::string_view broker, codec::Term term) {
  codec::Term& highest = unsent_deposals_[std::string(broker)];
  highest = std::max(highest, term);
}

void SidecarLink::update_push_back() {
  // Results that are on their way to a new session are not counted until it answers.
  const bool has_room = pushes_back_ ? tasks_.unconfirmed_bytes <= result_share_bytes_ / 2 && !has_reports_under_way()
                                     : tasks_.unconfirmed_bytes < result_share_bytes_;
  if (has_room != pushes_back_) return;
  pushes_back_ = !has_room;
  if (pushes_back_) mark<"unconfirmed results push back">();
  announce_all();
}

bool SidecarLink::has_reports_under_way() const {
  return !tasks_.unclaimed.empty() || !worker_requests_.empty() || tasks_.unsent_report_bytes > 0 ||
         lease_requests_answered_ < lease_requests_sent_;
}

void SidecarLink::close(Instant deadline) {
  // Whoever is closing should know what for.
  if (deadline < close_deadline_) results_told_ = 0;
  close_deadline_ = std::min(close_deadline_, deadline);
  TaskTable::close(tasks_);
}

bool SidecarLink::reopen() {
  if (is_leaving() || is_over()) return false;
  if (!std::exchange(tasks_.closing, false)) return true;
  mark<"a closing link is opened again">();
  close_deadline_ = never;
  departure_sent_ = false;
  announce_all();
  return true;
}

/// Without a deadline, a sidecar is waited for as long as it answers, and for a while after that.
Instant SidecarLink::give_up_at() const {
  if (!is_closing()) return never;
  return close_deadline_ != never || is_open() ? close_deadline_ : lost_at() + codec::spare_result_lifetime;
}

void SidecarLink::on_timer() {
  if (const RefusedWorkers::Entry* refused = refused_workers_.take_due(now())) retry_refused(*refused);
  if (!is_closing()) return tell_of_waiting_results();
  if (is_leaving()) return;
  if (!is_open()) table_.abandon_unstarted(tasks_);
  const bool all_read = departure_sent_ && departures_unanswered_ == 0 && last_seq() >= final_seq_;
  const bool is_quiet = !is_open() || (all_read && tasks_.unconfirmed_bytes == 0 && !has_reports_under_way());
  if (lingers_ || !tasks_.unfinished.empty() || !is_quiet) {
    if (now() < give_up_at()) return tell_of_waiting_results();
    mark<"a gateway's grace runs out">();
  }
  // Finished work is still worth its reports, which the sidecar reads before the `bye`.
  report_batches_unanswered_ = progress_batches_unanswered_ = 0;
  for (Task& task : tasks_.unfinished) TaskTable::hurry_progress(task);
  flush(now());
  // The sidecar that had these is gone, so they may be the only copies.
  if (!is_open() && has_close_deadline()) {
    for (const Task& task : tasks_.kept) undelivered_.push_back({task.job_key});
  }
  abandon_unfinished();
  leave(now());
}

void SidecarLink::tell_of_waiting_results() {
  if (is_open() || now() < tell_results_at_) return;
  tell_results_at_ = now() + results_notice_pause;
  std::vector<Key> keys = keys_of_results(tasks_.unfinished);
  std::ranges::copy(keys_of_results(tasks_.kept), std::back_inserter(keys));
  if (keys.size() <= results_told_) return;
  results_told_ = keys.size();
  table_.notify(results_waiting(endpoint(), keys));
}

Instant SidecarLink::next_due() const {
  const auto if_ahead = [this](Instant when) { return when > now() ? when : never; };
  const bool may_tell = !is_open() && !(tasks_.unfinished.empty() && tasks_.kept.empty());
  return std::min({Session::next_due(), refused_workers_.next_due(), progress_due_at(), if_ahead(give_up_at()),
                   may_tell ? if_ahead(tell_results_at_) : never});
}

}  // namespace jobstream::bus
