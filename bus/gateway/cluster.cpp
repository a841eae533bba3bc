#include "bus/gateway/cluster.hpp"

#include <boost/smart_ptr/make_local_shared.hpp>
#include <set>

#include "bus/gateway/result_notices.hpp"
#include "codec/base/marks.hpp"

namespace jobstream::bus {
namespace {

constexpr std::size_t max_leaders = 65536;

}  // namespace

// A sidecar that comes back at another address.

void Cluster::on_open(SidecarLink& link, Instant now) {
  LinkView& view = views_[&link];
  ProcessRef process = meet(link.welcome(), now);
  if (view.process && process && view.process != process) {
    if (link.is_discovered() && view.process->name != process->name) {
      mark<"an address passes to another sidecar">();
      depart(link, now);
    } else {
      process->inherit(*view.process);
    }
  }
  view = {std::move(process), now};
  if (view.process) adopt_from_predecessors(link);
}

/// Null for a sidecar of the first release, which does not say who it is.
Cluster::ProcessRef Cluster::meet(const codec::Welcome& welcome, Instant now) {
  if (!welcome.roster) return nullptr;
  ProcessRef known;
  const auto consider = [&](const ProcessRef& process) {
    if (process && process->roster.instance == welcome.roster->instance) known = process;
  };
  for (const auto& [link, view] : views_) consider(view.process);
  for (const Departed& departed : departed_) consider(departed.process);
  if (!known) return std::make_shared<Process>(Process{welcome.sidecar, *welcome.roster, now - welcome.uptime});
  known->roster = *welcome.roster;
  return known;
}

void Cluster::adopt_from_predecessors(SidecarLink& link) {
  LinkView& view = views_.at(&link);
  const Process& process = *view.process;
  // Two sidecars that ran at the same time are not one, whatever they are called.
  const auto may_precede = [&](const ProcessRef& other, Instant alive_at) {
    return other && (other == view.process || (other->name == process.name && alive_at < process.started_at));
  };
  view.awaits_predecessor = false;
  for (SidecarLink& other : links_) {
    const ProcessRef others = process_of(other);
    if (&other == &link || !may_precede(others, other.alive_at())) continue;
    if (others == view.process) other.give_way();
    if (other.is_open()) {
      view.awaits_predecessor = true;
    } else {
      adopt(link, *others, other.tasks());
    }
  }
  for (auto departed = departed_.begin(); departed != departed_.end();) {
    if (may_precede(departed->process, departed->alive_at)) {
      adopt(link, *departed->process, departed->tasks);
      departed = departed_.erase(departed);
    } else {
      ++departed;
    }
  }
}

void Cluster::adopt(SidecarLink& link, const Process& predecessor, SidecarTasks& tasks) {
  process_of(link)->inherit(predecessor);
  for (Task* task : tasks.all()) {
    mark<"a task follows its sidecar to another address">();
    table_.move(*task, link.tasks());
  }
}

void Cluster::depart(SidecarLink& link, Instant now) {
  const LinkView& view = views_.at(&link);
  Departed& departed = departed_.emplace_back();
  departed.endpoint = link.endpoint();
  departed.process = view.process;
  departed.alive_at = view.alive_at;
  departed.forgotten_at = now + codec::spare_result_lifetime;
  table_.abandon_unstarted(link.tasks());
  for (Task* task : link.tasks().all()) {
    table_.move(*task, departed.tasks);
    if (task->keeping != Keeping::no) table_.make_spare(*task, now);
  }
}

void Cluster::on_over(SidecarLink& link, Instant now) {
  if (process_of(link)) {
    views_.at(&link).alive_at = link.alive_at();
    depart(link, now);
  }
  table_.drop_results(link.tasks());
  views_.erase(&link);
}

void Cluster::on_timer(Instant now) {
  for (SidecarLink& link : links_) {
    const auto view = views_.find(&link);
    if (view == views_.end()) continue;
    view->second.alive_at = link.alive_at();
    if (view->second.awaits_predecessor && link.is_open()) adopt_from_predecessors(link);
  }
  while (next_due() <= now) forget_oldest_departed();
}

void Cluster::forget_departed() {
  while (!departed_.empty()) forget_oldest_departed();
}

void Cluster::forget_oldest_departed() {
  Departed& oldest = departed_.front();
  if (const auto keys = keys_of_results(oldest.tasks.unfinished); !keys.empty())
    table_.notify(results_dropped(oldest.endpoint, keys));
  table_.abandon_unfinished(oldest.tasks);
  table_.drop_results(oldest.tasks);
  departed_.pop_front();
}

Cluster::ProcessRef Cluster::process_of(const SidecarLink& link) const {
  const auto view = views_.find(&link);
  return view == views_.end() ? nullptr : view->second.process;
}

bool Cluster::has_open_twin(const SidecarLink& link) const {
  const ProcessRef process = process_of(link);
  return process && std::ranges::any_of(links_, [&](const SidecarLink& other) {
           return other.is_open() && process_of(other) == process;
         });
}

bool Cluster::has_unfinished_tasks() const {
  return std::ranges::any_of(links_, [](const SidecarLink& link) { return !link.tasks().unfinished.empty(); }) ||
         std::ranges::any_of(departed_, [](const Departed& departed) { return !departed.tasks.unfinished.empty(); });
}

// A broker that moves to another sidecar.

void Cluster::on_announcements(SidecarLink& link, std::span<const codec::Announcement> announcements) {
  Origins risen;
  std::set<std::string_view> calling;
  for (const codec::Announcement& announcement : announcements) {
    const auto& [broker, term, call] = announcement;
    if (is_deposed(broker, term)) {
      link.depose(broker, highest_term(broker));
      continue;
    }
    if (term != codec::no_term && note_leader(link, announcement))
      risen[broker] = boost::make_local_shared<Origin>(Origin{broker, term});
    if (call != 0) calling.insert(broker);
  }
  // The sidecar may have dropped its copy of a result while the broker was away.
  for (Task* task : calling.empty() ? std::vector<Task*>() : link.tasks().all()) {
    const bool is_spare = task->state == TaskState::handed_over && task->keeping == Keeping::spare;
    if (is_spare && calling.contains(task->origin->broker)) table_.recheck(*task);
  }
  if (!risen.empty()) follow(link, risen);
  if (leaders_.size() > max_leaders) forget_old_leaders();
}

bool Cluster::note_leader(SidecarLink& link, const codec::Announcement& announcement) {
  Leader& leader = leaders_[announcement.broker];
  leader.last_announcement = ++announcements_;
  const bool has_risen = std::exchange(leader.term, announcement.term) < announcement.term;
  const ProcessRef process = process_of(link);
  if (leader.sidecar == process) return has_risen;
  leader.previous_sidecar = std::exchange(leader.sidecar, process);
  for (SidecarLink& other : links_) {
    if (has_risen && leader.previous_sidecar && process_of(other) == leader.previous_sidecar)
      other.depose(announcement.broker, announcement.term);
  }
  return has_risen;
}

void Cluster::follow(SidecarLink& link, const Origins& risen) {
  const auto follow_from = [&](SidecarTasks& tasks, SidecarLink* from) {
    for (Task* task : tasks.all()) {
      const auto origin = risen.find(task->origin->broker);
      // Without a term, the same name at another sidecar is another broker.
      if (origin == risen.end() || (from != &link && task->origin->term == codec::no_term)) continue;
      TaskTable::set_origin(*task, origin->second);
      if (from == &link) continue;
      if (from != nullptr) from->depose(origin->first, origin->second->term);
      if (task->state == TaskState::queued) TaskTable::decline(*task);
      if (!task->revoked && !task->is_given_back()) {
        mark<"a task follows its broker">();
        table_.move(*task, link.tasks());
      } else if (task->lease == 0) {
        table_.abandon(*task);
      }
    }
  };
  follow_from(link.tasks(), &link);
  for (SidecarLink& other : links_) {
    if (&other != &link) follow_from(other.tasks(), &other);
  }
  for (Departed& departed : departed_) follow_from(departed.tasks, nullptr);
}

void Cluster::forget_old_leaders() {
  std::erase_if(leaders_, [this](const auto& entry) {
    return announcements_ - entry.second.last_announcement > max_leaders / 2;
  });
}

codec::Term Cluster::highest_term(std::string_view broker) const {
  const auto leader = leaders_.find(broker);
  return leader == leaders_.end() ? codec::no_term : leader->second.term;
}

// Answers to roll calls.

void Cluster::on_roster(SidecarLink& link, const codec::Roster& roster) {
  if (const ProcessRef process = process_of(link)) process->roster = roster;
}

bool Cluster::may_answer(const SidecarLink& link) const { return !views_.at(&link).awaits_predecessor; }

std::optional<codec::Roster> Cluster::roster_to_show(const SidecarLink& link, std::string_view broker) const {
  const ProcessRef process = process_of(link);
  const auto leader = leaders_.find(broker);
  if (leader != leaders_.end() && leader->second.sidecar == process && leader->second.previous_sidecar)
    return leader->second.previous_sidecar->roster;
  return process ? process->inherited : std::nullopt;
}

}  // namespace jobstream::bus
