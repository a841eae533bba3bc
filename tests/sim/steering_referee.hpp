#pragma once

#include <deque>
#include <set>

#include "codec/messages/replies.hpp"
#include "codec/messages/requests.hpp"
#include "tests/sim/world.hpp"

namespace jobstream::sim {

/// Checks each push of one life of a sidecar against priorities, concurrency keys and controls. It never looks into
/// the core: it knows only the requests and the debug topic, which must therefore tell every job's whole life.
class SteeringReferee {
 public:
  /// Whether the debug messages so far must be read before this request is handled.
  static bool must_catch_up_for(const codec::Request& request);
  /// `sender` is the name of the session.
  void before_request(const codec::Request& request, std::string_view sender);
  /// As the reply to `control` lists them.
  void on_controls(const std::vector<Control>& controls);
  void on_debug_message(Value message);

 private:
  using JobId = std::pair<std::string, Key>;

  struct Job {
    enum class State : std::uint8_t { waiting, running, returned_as_full };

    /// Lower for the job that is to start first.
    [[nodiscard]] auto rank() const { return std::pair(-std::int64_t{priority}, order); }

    State state = State::waiting;
    std::string job_type;
    std::string tenant;
    codec::Priority priority = 0;
    std::string concurrency_key;
    std::uint64_t order = 0;
    bool again = false;
  };

  struct Push {
    JobId job;
    std::uint64_t at_ms = 0;
  };

  void on_event(Value event);
  void on_offered(const JobId& id, Value event);
  void check_controls(const JobId& id, Value push);
  void check_priority(const JobId& id, const Job& job) const;
  void check_concurrency_key(const JobId& id, const Job& job) const;
  [[nodiscard]] const Control* in_force(Control::Kind kind, const std::string& name, std::uint64_t unix_ms) const;

  std::map<JobId, Job> jobs_;
  /// A job that has had a lease may be held, or on its last attempt, so others may overtake it.
  std::set<JobId> ever_started_;
  std::set<JobId> ever_for_stream_;
  std::map<std::string, std::uint32_t> limits_by_key_;
  std::map<codec::ControlId, Control> controls_;
  /// By job type, since its rate was set. Declined ones are left out.
  std::map<std::string, std::deque<Push>> rated_pushes_;
  std::uint64_t offers_ = 0;
  std::uint64_t last_seq_ = 0;
};

}  // namespace jobstream::sim
