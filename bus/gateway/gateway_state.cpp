#include "bus/gateway/gateway_state.hpp"

#include "codec/base/invariant.hpp"

namespace jobstream::bus {

SidecarLink& GatewayState::add_link(Session::Setup setup) {
  SidecarLink& link = links_.emplace_back(std::move(setup), workers_, tasks_);
  workers_.set_pauses_when_full(links_.size() > 1);
  return link;
}

void GatewayState::erase_link(const SidecarLink& link) {
  invariant(link.is_over(), "a link goes only after its tasks");
  links_.remove_if([&](const SidecarLink& each) { return &each == &link; });
  workers_.set_pauses_when_full(links_.size() > 1);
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

void GatewayState::announce_changes() {
  for (const Workers::Ref& worker : workers_.take_changed()) {
    for (SidecarLink& link : links_) link.announce(worker);
  }
}

void GatewayState::advance(Instant now) {
  tasks_.on_timer(now);
  announce_changes();
  for (SidecarLink& link : links_) link.advance(now);
}

void GatewayState::flush(Instant now) {
  announce_changes();
  for (SidecarLink& link : links_) link.flush(now);
}

Instant GatewayState::next_due() const {
  Instant due_at = workers_.next_due();
  for (const SidecarLink& link : links_) due_at = std::min(due_at, link.next_due());
  return due_at;
}

}  // namespace jobstream::bus
