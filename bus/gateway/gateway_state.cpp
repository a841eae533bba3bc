#include "bus/gateway/gateway_state.hpp"

#include "codec/base/invariant.hpp"

namespace jobstream::bus {

SidecarLink& GatewayState::add_link(Session::Setup setup) {
  SidecarLink& link = links_.emplace_back(std::move(setup), workers_, tasks_, cluster_);
  on_links_changed();
  return link;
}

void GatewayState::erase_link(const SidecarLink& link) {
  invariant(link.is_over(), "a link goes only after its tasks");
  const bool is_the_end = links_.size() == 1 && (closing_ || link.last_notice().kind == Notice::Kind::failed);
  pulls_.forget(link);
  links_.remove_if([&](const SidecarLink& each) { return &each == &link; });
  on_links_changed();
  if (is_the_end) cluster_.forget_departed();
}

void GatewayState::on_links_changed() {
  workers_.set_sidecar_count(links_.size());
  // With a share each, a broker that stops confirming cannot hold up the other sidecars' jobs.
  for (SidecarLink& link : links_)
    link.set_result_share(std::max<std::size_t>(tasks_.result_memory_bytes() / links_.size(), 1));
}

void GatewayState::set_result_memory(std::size_t limit_bytes) {
  tasks_.set_result_memory(limit_bytes);
  on_links_changed();
}

void GatewayState::close(Instant deadline) {
  closing_ = true;
  for (SidecarLink& link : links_) link.close(deadline);
  if (links_.empty()) cluster_.forget_departed();
}

std::string GatewayState::add_worker(Worker worker, const WorkerContext& context) {
  const LocalWorker& added = workers_.add(std::move(worker), context);
  announce_changes();
  return added.id;
}

void GatewayState::set_capacity(std::string_view worker_id, std::uint32_t capacity, Instant now) {
  tasks_.on_worker_changed(workers_.set_capacity(worker_id, capacity), now);
  announce_changes();
}

WorkerContext GatewayState::remove_worker(std::string_view worker_id, Instant now) {
  LocalWorker& worker = workers_.remove(worker_id);
  tasks_.on_worker_changed(worker, now);
  announce_changes();
  return worker.tasks.empty() ? workers_.erase(worker) : nullptr;
}

Task* GatewayState::find_running(TaskId id) const {
  Task* task = tasks_.find(id);
  return task != nullptr && task->state == TaskState::running ? task : nullptr;
}

bool GatewayState::announce_changes() {
  const std::vector<Workers::Ref> changed = workers_.take_changed();
  for (const Workers::Ref& worker : changed) {
    for (SidecarLink& link : links_) link.announce(worker);
  }
  return !changed.empty();
}

/// A sidecar of the first release cannot say what waits, and would starve beside those that can.
void GatewayState::choose_sharing() {
  const bool all_can_pull = std::ranges::all_of(
      links_, [](const SidecarLink& link) { return !link.is_open() || link.welcome().features.pulls; });
  tasks_.set_declines(all_can_pull);
  pulls_.set_enabled(all_can_pull);
}

bool GatewayState::should_linger(Instant now) {
  // A job's broker may yet move to any sidecar.
  if (cluster_.has_unfinished_tasks()) {
    linger_until_ = never;
    return cluster_.has_leaders();
  }
  const auto keeps_only_copy = [](const SidecarLink& link) { return !link.is_open() && !link.tasks().kept.empty(); };
  if (cluster_.has_leaders() ? tasks_.kept_bytes() == 0 : std::ranges::none_of(links_, keeps_only_copy)) return false;
  if (linger_until_ == never) {
    linger_until_ = now;
    for (const SidecarLink& link : links_)
      linger_until_ = std::max(linger_until_, now + 2 * link.welcome().session_timeout);
  }
  return now < linger_until_;
}

void GatewayState::advance(Instant now) {
  now_ = now;
  choose_sharing();
  tasks_.on_timer(now);
  announce_changes();
  const bool lingers = closing_ && should_linger(now);
  for (SidecarLink& link : links_) {
    link.set_lingers(lingers);
    link.advance(now);
  }
  cluster_.on_timer(now);
  flush(now);
}

void GatewayState::flush(Instant now) {
  const auto flush_links = [&] {
    for (SidecarLink& link : links_) link.flush(now);
  };
  announce_changes();
  flush_links();
  pulls_.advance(now);
  if (announce_changes()) flush_links();
}

Instant GatewayState::next_due() const {
  Instant due_at = std::min(
      {tasks_.next_due(), cluster_.next_due(), pulls_.next_due(), linger_until_ > now_ ? linger_until_ : never});
  for (const SidecarLink& link : links_) due_at = std::min(due_at, link.next_due());
  return due_at;
}

}  // namespace jobstream::bus
