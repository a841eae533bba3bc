#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jobstream/connection.hpp"
#include "jobstream/control.hpp"
#include "jobstream/key.hpp"
#include "jobstream/properties.hpp"
#include "jobstream/value.hpp"

namespace jobstream {

namespace bus {
class BrokerCallbacks;
class BrokerThreads;
}  // namespace bus

struct Offer {
  Key key;
  std::string job_type;
  std::string tenant{default_tenant};
  Variables headers{};
  Variables variables{};
  /// An earlier process of this broker may have offered the job, so it may be running or done already.
  bool again = false;
  /// Tells a retry from the runs before it, across processes: with `again`, only this run's result can answer the
  /// offer. Store it with the job, and change it for each retry. With 0 the library chooses, and `again` matches any
  /// run.
  std::uint32_t run = 0;
  /// Of a type's jobs, those with a higher one start first, and equals in the order of their offers.
  std::int32_t priority = 0;
  /// At most `concurrency_limit` jobs of one type and key run at once, in order. Empty means no limit. It holds for
  /// each sidecar, and is no mutex while a gateway is cut off.
  std::string concurrency_key{};
  std::uint32_t concurrency_limit = 1;
  /// What the handler finds as Job::checkpoint(), such as the Outcome::checkpoint of the run before. 4 KiB at most.
  Variables checkpoint{};
};

/// How a job ended. Each accepted offer gets exactly one.
struct Outcome {
  enum class Kind : std::uint8_t {
    completed,
    failed,
    returned,
    /// The client closed or gave up first. The job has had no final event, and may still be running.
    abandoned,
  };

  /// One printable line, in the form of the protocol's final event.
  [[nodiscard]] std::string to_json() const;

  Kind kind = Kind::completed;
  Key key{};
  /// The result.
  Variables variables{};
  /// If it failed.
  std::string error{};
  std::string code{};
  std::optional<std::chrono::milliseconds> retry_after{};
  /// If it was returned: `attempts_exhausted`, `too_large` or `cancelled`. A job pushed to a stream may also be
  /// `yielded`, `full` or `draining`.
  std::string reason{};
  /// The run that completed or failed, if the broker confirms and the sidecar knows it. Otherwise 0.
  std::uint32_t run = 0;
  /// From the sidecar's offer to the start of the last attempt, and from there to the end. Both are absent if the
  /// sidecar is too old to say, or if the job did not end there.
  std::optional<std::chrono::milliseconds> waited{};
  std::optional<std::chrono::milliseconds> ran{};
  /// Unless it completed: its last progress, or else the checkpoint that it was offered with.
  Variables checkpoint{};
};

enum class Admission : std::uint8_t {
  accepted,
  /// The key has no outcome yet, so nothing was done.
  duplicate,
  /// Its type and tenant have too many jobs without an outcome that are at least as urgent.
  busy,
};

/// One gateway's equivalent workers, as they were when the stream was found.
class GatewayStream {
 public:
  struct WorkerSlots {
    std::string worker_id;
    std::uint32_t capacity = 0;
    std::uint32_t active = 0;
    std::uint32_t revoked = 0;
  };

  [[nodiscard]] std::uint64_t number() const { return number_; }
  [[nodiscard]] const std::string& gateway() const { return gateway_; }
  [[nodiscard]] const Properties& properties() const { return properties_; }
  [[nodiscard]] const std::vector<WorkerSlots>& workers() const { return workers_; }

  /// Offers a job to this stream alone. If no worker of it is free, the outcome is `yielded`.
  Admission push(const Offer& offer) const;  // NOLINT(modernize-use-nodiscard): most callers know their keys are new

 private:
  friend class GatewayStreamer;
  GatewayStream(std::shared_ptr<bus::BrokerCallbacks> callbacks, Value stream);

  std::shared_ptr<bus::BrokerCallbacks> callbacks_;
  std::uint64_t number_;
  std::string gateway_;
  Properties properties_;
  std::vector<WorkerSlots> workers_;
};

/// Lets one process lead many partitions. The streamers of a group share its threads, and those with the same endpoint
/// and keys share one connection. Its threads last until it and all its streamers are gone, in any order.
class StreamerGroup {
 public:
  StreamerGroup();
  StreamerGroup(const StreamerGroup&) = delete;
  StreamerGroup& operator=(const StreamerGroup&) = delete;

 private:
  friend class GatewayStreamer;

  std::shared_ptr<bus::BrokerThreads> threads_;
};

/// A broker's client for its sidecar. It batches offers, and offers again after `full`, `draining` or a lost session.
/// Every method may be called from any thread.
class GatewayStreamer {
 public:
  struct Options {
    std::string endpoint = "tcp://127.0.0.1:5570";
    Connection connection{};
    /// Runs on a thread of its own, one outcome at a time. It may offer jobs, and must not throw.
    std::function<void(const Outcome&)> on_outcome{};
    /// Creates the namespace if it does not exist. It closes with its last broker.
    bool create_namespace = false;
    /// What each job type and tenant may have without an outcome before offer() waits.
    std::size_t max_pending_jobs = 16'384;
    std::size_t max_pending_bytes = std::size_t{64} << 20U;
    /// Above 0, it claims `connection.name` at every sidecar: running jobs follow the highest term, and a client with a
    /// lower one gives up with the code `deposed`.
    std::uint64_t term = 0;
    /// The application calls confirm() for each outcome, and gateways keep each result until then.
    bool confirms = false;
    /// The controls that the application has stored. Every sidecar is given them before the first job.
    std::vector<Control> controls{};
    /// Hears of each control that the client did not know, an operator's or its own, so that it can be stored.
    /// This and on_progress run as on_outcome does, and in order with it. While 4,096 of their calls are waiting, only
    /// the latest value of each control and job is kept for them.
    std::function<void(const Control&)> on_control{};
    /// Hears what a handler reports with Job::progress().
    std::function<void(const Key&, const Variables&)> on_progress{};
  };

  explicit GatewayStreamer(Options options);
  /// The group's streamers take turns on one thread for on_outcome, so what holds inside one's callback holds for all
  /// of them: it can offer to any and close any, but cannot wait for one or destroy one.
  GatewayStreamer(StreamerGroup& group, Options options);
  GatewayStreamer(const GatewayStreamer&) = delete;
  GatewayStreamer& operator=(const GatewayStreamer&) = delete;
  /// Closes. In a forked child, it and close() do nothing, and the other methods throw std::logic_error.
  ~GatewayStreamer();

  /// Waits rather than answer `busy`; inside on_outcome it goes over the limit instead.
  /// Throws std::invalid_argument for a bad field, and Error once the client has closed or given up.
  Admission offer(const Offer& offer);
  [[nodiscard]] Admission try_offer(const Offer& offer);
  /// The outcome is `cancelled`, unless another one was quicker.
  void cancel(const Key& key);
  /// Says that the outcome is stored, so that its gateway may forget it. It reads only `kind`, `key` and `run`, never
  /// waits, and does nothing once the client has closed. Throws std::logic_error without Options::confirms.
  void confirm(const Outcome& outcome);

  // These three hold for the type's jobs of every broker in the sidecar's namespace. They need no session and never
  // wait, take effect before any later offer, and throw as offer() does.

  /// No job of the type starts until resume(), or for `duration`. Running ones finish, and offers are still taken.
  void pause(std::string_view job_type, std::optional<std::chrono::milliseconds> duration = {});
  void resume(std::string_view job_type);
  /// At most so many jobs of the type start in a second at this sidecar. `std::nullopt` lifts the limit.
  void limit(std::string_view job_type, std::optional<double> per_second);

  /// The streams that serve a job type, and a tenant if one is given. Throws Error if there is no answer in time.
  [[nodiscard]] std::vector<GatewayStream> streams(std::string_view job_type,
                                                   std::optional<std::string_view> tenant = {},
                                                   std::chrono::milliseconds timeout = std::chrono::seconds(5));

  /// Returns true once on_outcome has seen every accepted job, or false after `timeout`.
  bool wait_until_idle(std::chrono::milliseconds timeout = std::chrono::days(365));
  /// Ends the session, and waits until the jobs that are left have had the outcome `abandoned`. Running ones go on,
  /// for the next broker of this name to take over.
  void close();
  /// Returns once the client has closed. Throws Error if it gives up first.
  void wait();

 private:
  std::shared_ptr<bus::BrokerCallbacks> callbacks_;
};

}  // namespace jobstream
