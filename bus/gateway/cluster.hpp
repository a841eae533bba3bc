#pragma once

#include <list>

#include "bus/gateway/sidecar_link.hpp"

namespace jobstream::bus {

/// A gateway's view of all its sidecars. Sidecars share nothing, so this is what carries a task from one to the next:
/// when its broker appears elsewhere with a higher term, and when its sidecar comes back at another address.
///
/// Every sidecar grants the reclaim of a key that it does not know. So a task moves only on evidence, never on a guess.
class Cluster final : public SidecarLink::Overseer {
 public:
  Cluster(std::list<SidecarLink>& links, TaskTable& table) : links_(links), table_(table) {}

  void on_timer(Instant now);
  [[nodiscard]] Instant next_due() const { return departed_.empty() ? never : departed_.front().forgotten_at; }
  /// Gives up the tasks that no link has.
  void forget_departed();

  /// Whether any broker has had a term, so that a task might yet move.
  [[nodiscard]] bool has_leaders() const { return !leaders_.empty(); }
  [[nodiscard]] bool has_unfinished_tasks() const;

 private:
  /// What is known of one sidecar process.
  struct Process {
    void inherit(const Process& predecessor) {
      if (&predecessor == this || predecessor.started_at < inherited_from) return;
      inherited = predecessor.roster;
      inherited_from = predecessor.started_at;
    }

    std::string name;
    codec::Roster roster;
    Instant started_at;
    /// The last roster of the latest process that it has replaced, and when that one started.
    std::optional<codec::Roster> inherited{};
    Instant inherited_from = Instant::min();
  };
  using ProcessRef = std::shared_ptr<Process>;

  /// A sidecar that no link leads to any more. It may come back at another address.
  struct Departed {
    std::string endpoint;
    ProcessRef process;
    Instant alive_at;
    Instant forgotten_at;
    SidecarTasks tasks;
  };

  /// A broker name that has had a term.
  struct Leader {
    codec::Term term = codec::no_term;
    ProcessRef sidecar;
    ProcessRef previous_sidecar;
    std::uint64_t last_announcement = 0;
  };

  struct LinkView {
    ProcessRef process;
    /// As of the last timer, so that it outlasts the opening of a session with another process.
    Instant alive_at;
    bool awaits_predecessor = false;
  };

  using Origins = std::map<std::string_view, boost::local_shared_ptr<const Origin>>;

  void on_open(SidecarLink& link, Instant now) override;
  void on_roster(SidecarLink& link, const codec::Roster& roster) override;
  void on_announcements(SidecarLink& link, std::span<const codec::Announcement> announcements) override;
  void on_over(SidecarLink& link, Instant now) override;
  [[nodiscard]] codec::Term highest_term(std::string_view broker) const override;
  [[nodiscard]] bool may_answer(const SidecarLink& link) const override;
  [[nodiscard]] std::optional<codec::Roster> roster_to_show(const SidecarLink& link,
                                                            std::string_view broker) const override;
  [[nodiscard]] bool has_open_twin(const SidecarLink& link) const override;

  [[nodiscard]] ProcessRef process_of(const SidecarLink& link) const;
  [[nodiscard]] ProcessRef meet(const codec::Welcome& welcome, Instant now);
  void depart(SidecarLink& link, Instant now);
  void forget_oldest_departed();
  void adopt_from_predecessors(SidecarLink& link);
  void adopt(SidecarLink& link, const Process& predecessor, SidecarTasks& tasks);

  /// Returns whether the term is higher than any before.
  bool note_leader(SidecarLink& link, const codec::Announcement& announcement);
  void follow(SidecarLink& link, const Origins& risen);
  void forget_old_leaders();

  std::list<SidecarLink>& links_;
  TaskTable& table_;
  std::map<const SidecarLink*, LinkView> views_;
  /// Oldest first.
  std::list<Departed> departed_;
  std::map<std::string, Leader, std::less<>> leaders_;
  std::uint64_t announcements_ = 0;
};

}  // namespace jobstream::bus
