#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "jobstream/connection.hpp"
#include "jobstream/key.hpp"
#include "jobstream/properties.hpp"
#include "jobstream/value.hpp"

namespace jobstream {

namespace bus {
class GatewayCallbacks;
struct JobData;
}  // namespace bus

struct Failure {
  std::string error;
  std::string code{};
  /// A hint for the broker, whose decision a retry is.
  std::optional<std::chrono::milliseconds> retry_after{};
  Variables variables{};
};

/// What became of a result.
enum class Fate : std::uint8_t {
  /// The broker has confirmed it.
  stored,
  /// It does not count: the job was cancelled, released or given to another worker.
  superseded,
  /// The broker does not confirm, or no word came of it.
  unknown,
};

/// One activation of a job. Move it to any thread and report it once; destroying it unreported fails the job.
/// The views that it returns last as long as it does.
class Job {
 public:
  Job(Job&& other) noexcept;
  Job& operator=(Job&& other) noexcept;
  ~Job();

  [[nodiscard]] const Key& key() const;
  [[nodiscard]] std::string_view job_type() const;
  [[nodiscard]] std::string_view tenant() const;
  [[nodiscard]] std::string_view broker() const;
  [[nodiscard]] std::uint32_t attempt() const;
  [[nodiscard]] std::int32_t priority() const;
  [[nodiscard]] Value headers() const;
  [[nodiscard]] Value variables() const;
  /// The last progress of an earlier attempt, or what the broker gave instead. Otherwise it is an empty map.
  [[nodiscard]] Value checkpoint() const;
  /// The largest result that the job's sidecar takes, as MessagePack and with the few bytes of its report.
  [[nodiscard]] std::size_t max_result_bytes() const;

  /// Fires when the job is no longer this worker's: it was cancelled, its lease ran out or could not be reclaimed, or a
  /// close stopped waiting. Its slot stays taken until the job is reported or destroyed. Stop callbacks run as
  /// on_notice does.
  [[nodiscard]] std::stop_token stop_token() const;

  /// These return false, and do nothing, if the job has been reported already.
  bool complete(const Variables& result = {});
  bool fail(Failure failure);
  /// Sends the job to the back of its queue, without counting as a lost attempt.
  bool release();
  /// Gives the job back as a lost attempt, for work that broke off and may have been the cause. After the sidecar's
  /// `--max-attempts` of those, its broker gets it back as `attempts_exhausted`.
  bool forfeit();

  /// Moves the deadline to now plus `lease`.
  void extend(std::chrono::milliseconds lease);
  /// Says how far the job has got, for operators, its broker and its next attempt. Call it as often as you like: the
  /// latest value is sent, ten times a second at most. It does not extend the lease, and does nothing once the job is
  /// reported. Throws std::invalid_argument if the value is over 4 KiB as MessagePack, or nested over 64 deep.
  void progress(const Variables& value);

  /// Asks what becomes of the job's report. Call it before reporting; afterwards it throws std::logic_error.
  /// The future is ready at the latest when the gateway has closed and the job is reported.
  [[nodiscard]] std::future<Fate> fate();

 private:
  friend class bus::GatewayCallbacks;
  Job(std::shared_ptr<bus::GatewayCallbacks> gateway, std::shared_ptr<bus::JobData> data);
  [[nodiscard]] bus::JobData& data() const;
  /// Notes that the job is being reported, and returns its task's ID.
  std::uint64_t task_to_report();

  std::shared_ptr<bus::GatewayCallbacks> gateway_;
  std::shared_ptr<bus::JobData> data_;
  bool reported_ = false;
};

struct Worker {
  std::string job_type;
  /// The most jobs that it runs at once, from all sidecars together.
  std::uint32_t capacity = 32;
  Properties properties{};
  /// Keeps extending each job's lease until it is reported.
  bool auto_extend = false;
  /// Empty makes one up.
  std::string id{};
  /// Holds each job of a broken session for as long as it had run: at least `properties.reclaim`, and at most twice
  /// the session timeout. Unless this is set, it is on exactly if `properties.reclaim` has its default value.
  std::optional<bool> reclaim_grows{};
  /// The ID of a worker whose capacity this one shares, instead of having its own. A free slot goes to the most
  /// urgent job of any of their types, and among equals to the one that has waited longest.
  std::string shares_capacity_with{};
};

/// Runs workers for any number of sidecars. It heartbeats, reconnects and reclaims its jobs on its own.
/// Every method may be called from any thread, and only wait() and the destructor block.
class Gateway {
 public:
  /// Runs on a pool thread, as many at once as the worker's capacity allows. An exception fails the job.
  using Handler = std::function<void(Job)>;
  static constexpr std::chrono::seconds default_grace{30};
  static constexpr std::size_t default_result_memory_bytes = std::size_t{64} << 20U;

  explicit Gateway(Connection connection = {});
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  /// Closes, and waits for that and for the handlers. An earlier close() keeps its grace. In a forked child, it and
  /// close() do nothing, and the other methods throw std::logic_error.
  ~Gateway();

  /// `endpoint` is `host:port`, `tcp://host:port` or `ipc://path`. Adding it twice does nothing. If it refuses the
  /// gateway, it is tried again every ten seconds for as long as the gateway has another sidecar.
  void add_sidecar(std::string_view endpoint);
  /// Leaves one sidecar as close() leaves all, unless a name lists it. Adding it again in time keeps its jobs running.
  void remove_sidecar(std::string_view endpoint, std::chrono::milliseconds grace = default_grace);
  /// Serves every address of `name:port`, which it looks up once a second. When an address leaves the name, the
  /// gateway takes no more jobs from it, and those that run go on.
  void discover(std::string_view name);

  /// Returns the worker's ID.
  std::string add_worker(Worker worker, Handler handler);
  /// 0 pauses the worker. It also holds for those that share its capacity.
  void set_capacity(std::string_view worker_id, std::uint32_t capacity);
  /// Its running jobs may finish, and its ID is taken until they have.
  void remove_worker(std::string_view worker_id);

  /// Limits the results that are kept until their brokers confirm them. Each sidecar has an equal share, and when
  /// that is spent, the gateway takes no new jobs from it.
  void set_result_memory(std::size_t limit_bytes);

  /// Takes no more jobs, and gives the running ones `grace` to finish before it stops them and leaves.
  void close(std::chrono::milliseconds grace = default_grace);
  /// Returns once the gateway has closed. Throws Error if it gives up on its last sidecar first. After discover(),
  /// that happens only if every address has refused it and none has ever let it in.
  void wait();

 private:
  std::shared_ptr<bus::GatewayCallbacks> callbacks_;
};

}  // namespace jobstream
