// A gateway's workers and the jobs that it holds.
#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include "codec/base/intrusive.hpp"
#include "codec/base/keyed_table.hpp"
#include "codec/base/prefetch.hpp"
#include "codec/messages/requests.hpp"
#include "codec/msgpack/buffer.hpp"
#include "jobstream/gateway.hpp"

namespace jobstream::bus {

class GatewaySession;
struct LocalWorker;
using TaskRef = boost::intrusive_ptr<Task>;

/// A pushed job, from its arrival until the sidecar has its report and the handler has let go of it.
struct Task : boost::intrusive_ref_counter<Task> {
  enum class Stage : std::uint8_t { waiting, running, reported };

  // These never change once it has arrived, so a handler reads them without a lock.
  std::shared_ptr<LocalWorker> worker;
  Key key;
  std::uint32_t attempt = 0;
  codec::Buffer bytes;
  std::string_view tenant;
  std::string_view broker;
  std::string_view headers;
  std::string_view variables;

  Stage stage = Stage::waiting;
  bool revoked = false;
  /// Null once no sidecar needs to hear of it.
  GatewaySession* session = nullptr;
  /// Keeps it alive for as long as `session` is set.
  TaskRef held_by_session;
  /// 0 between a lost session and the reclaim.
  std::uint64_t lease = 0;
  Instant deadline;
  /// Set while an `extend` is yet to be sent.
  Millis extension{};
  std::optional<std::stop_source> stop;

  codec::Op report = codec::Op::release;
  std::string result;
  std::unique_ptr<Failure> failure;

  ListHook in_session;
  ListHook in_worker;
  ListHook in_line;
};

struct LocalWorker : TableHook, std::enable_shared_from_this<LocalWorker> {
  [[nodiscard]] codec::KeyView key() const { return {0, id}; }
  /// What the sidecars are told.
  [[nodiscard]] std::uint32_t advertised_capacity() const { return saturated || removed ? 0 : capacity; }

  std::string id;
  codec::Registration registration;
  bool auto_extend = false;
  Gateway::Handler handler;

  std::uint32_t capacity = 0;
  std::uint32_t running = 0;
  bool removed = false;
  /// It has been full for a while, so other gateways should get the sidecars' jobs.
  bool saturated = false;
  /// All that a session holds.
  LinkedList<Task, &Task::in_worker> tasks;
  /// Those that wait for a slot, from whichever sidecar, oldest first.
  LinkedList<Task, &Task::in_line> line;

  Instant extend_at = never;
  Instant saturate_at = never;
  Instant due_at = never;
  SetHook by_due;
};

}  // namespace jobstream::bus
