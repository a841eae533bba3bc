// Messages on the push socket.
#pragma once

#include <span>
#include <vector>

#include "codec/messages/folded.hpp"
#include "codec/messages/protocol.hpp"
#include "codec/messages/roster.hpp"
#include "codec/msgpack/buffer.hpp"
#include "codec/msgpack/cursor.hpp"

namespace jobstream::codec {

/// The fields that all jobs of a group share.
struct PushGroup {
  std::string_view job_type;
  std::string_view tenant;
  std::string_view broker;
  std::string_view worker_name;
  Millis lease{};
  std::uint64_t deadline_unix_ms = 0;
  Term term = no_term;
};

struct PushedJob {
  std::uint64_t lease = 0;
  KeyView key{};
  std::string_view worker_id{};
  std::uint32_t attempt = 0;
  std::string_view headers = empty_map;
  std::string_view variables = empty_map;
  RunId run = unknown_run;
  Priority priority = 0;
  std::string_view concurrency_key{};  // empty if absent
  std::string_view checkpoint{};       // empty if absent
  std::uint32_t group_index = 0;       // set by read_push
};

/// A broker that has a session at the sidecar.
struct Announcement {
  std::string broker;
  Term term = no_term;
  /// The number of its roll call, or 0 if that needs no answer.
  std::uint64_t call = 0;
};

/// Leases, in the order of ResultState.
using LeasesByState = std::array<std::vector<std::uint64_t>, names<ResultState>.size()>;

struct Push {
  std::uint64_t seq = 0;
  std::vector<PushGroup> groups;
  std::vector<PushedJob> jobs;
  std::vector<std::uint64_t> revoked;
  LeasesByState results;
  std::vector<Announcement> announcements;
  std::optional<Roster> roster;
  std::optional<Folded> folded;
  std::string_view ended;
};

/// Refills `push`, to reuse its vectors. Throws a Refusal.
void read_push(std::string_view body, Push& push);

/// Builds one message from its parts as they arrive.
class PushWriter {
 public:
  PushWriter(std::uint64_t seq, std::size_t expected_bytes);

  void start_group(const PushGroup& group);
  /// Adds to the last group, with the variables named in the sorted `fetch`, or all if that is empty.
  void add_job(const PushedJob& job, std::span<const std::string> fetch);
  void add_revoked(std::uint64_t lease) { add_lease(revoked_, lease); }
  void add_result(ResultState state, std::uint64_t lease) { add_lease(results_[index_of(state)], lease); }
  void add_announcement(const Announcement& announcement);
  void set_roster(const Roster& roster) { roster_ = roster; }
  /// Takes over what another message, which will not be sent, says of results.
  void take_results(PushWriter& unsent) { results_ = std::move(unsent.results_); }

  [[nodiscard]] bool has_group() const { return groups_ > 0; }
  [[nodiscard]] std::size_t size_bytes() const { return buffer_.size() + trailer_bytes_; }
  Buffer finish(std::optional<Ending> ended = std::nullopt);

 private:
  void add_fetched(std::string_view variables, std::span<const std::string> fetch);
  void add_lease(std::vector<std::uint64_t>& leases, std::uint64_t lease) {
    leases.push_back(lease);
    trailer_bytes_ += 1 + sizeof lease;
  }

  Buffer buffer_;
  // finish() writes these after the groups.
  std::vector<std::uint64_t> revoked_;
  LeasesByState results_;
  std::vector<Announcement> announcements_;
  std::optional<Roster> roster_;
  std::size_t trailer_bytes_ = 0;
  std::size_t map_at_ = 0;
  std::size_t groups_at_ = 0;
  std::size_t jobs_at_ = 0;
  std::uint32_t groups_ = 0;
  std::uint32_t jobs_in_group_ = 0;
};

}  // namespace jobstream::codec
