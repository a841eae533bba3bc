// The reply to `status`. Its views point into the sidecar's state, so write them before that changes.
#pragma once

#include <vector>

#include "codec/messages/control.hpp"
#include "codec/messages/find_workers.hpp"

namespace jobstream::codec {

struct PeerView {
  std::string_view name;
  std::string_view epoch;
  Millis silent{};
  // These three are a gateway's.
  bool subscribed = false;
  bool cordoned = false;
  std::size_t leases = 0;
  Term term = no_term;
};

struct JobTypeView {
  std::string_view job_type;
  std::size_t waiting = 0;
  std::size_t active = 0;
  Millis oldest_waiting{};
  /// How many of the waiting jobs have each reason.
  std::vector<std::pair<std::string_view, std::size_t>> blocked{};
  /// Whether the type has counters of its own.
  bool is_counted = false;
  std::uint64_t completed = 0;
  std::uint64_t failed = 0;
};

/// Writes the reply in parts, since writing a large one at once would delay jobs.
class StatusWriter {
 public:
  static StatusWriter for_reply(std::optional<std::uint64_t> id);
  /// Writes one namespace's entry in the HTTP route /status.
  static StatusWriter for_namespace(std::string_view name);

  /// Reserves room, since growing the buffer later would copy many mebibytes at once.
  void expect(std::size_t worker_count);
  void start_gateway(const PeerView& gateway);
  /// Adds to the last gateway.
  void add_stream(const StreamView& stream);
  Buffer finish(const std::vector<PeerView>& brokers, const std::vector<JobTypeView>& job_types,
                const std::vector<Control>& controls);

 private:
  Buffer buffer_;
  bool has_id_ = false;
  std::size_t fields_at_ = 0;
  std::size_t gateways_at_ = 0;
  std::size_t streams_at_ = 0;
  std::uint32_t gateways_ = 0;
  std::uint32_t streams_ = 0;
};

}  // namespace jobstream::codec
