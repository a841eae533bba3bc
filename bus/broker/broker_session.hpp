#pragma once

#include "bus/session/session.hpp"
#include "codec/base/intrusive.hpp"
#include "codec/base/keyed_table.hpp"
#include "codec/base/spares.hpp"
#include "jobstream/broker.hpp"

namespace jobstream::bus {

/// Holds each of a broker's jobs until it has an outcome, and offers it as often as that takes.
class BrokerSession : public Session {
 public:
  struct Limits {
    std::size_t max_pending_jobs = 0;
    std::size_t max_pending_bytes = 0;
  };

  BrokerSession(Setup setup, Limits limits);

  /// Throws std::invalid_argument for a bad job type or tenant.
  Admission offer(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit = false);
  void cancel(const Key& key);

  /// Whether flush() would send anything.
  [[nodiscard]] bool wants_flush() const {
    return !cancels_.empty() || (!ready_lanes_.empty() && should_send_batch(unsent_bytes_, offers_unanswered_));
  }
  [[nodiscard]] std::size_t pending_count() const { return pending_.size(); }
  [[nodiscard]] Instant next_due() const override;

  /// For the owner to take.
  std::vector<Outcome> outcomes;

 private:
  struct Lane;

  struct Pending : TableHook {
    [[nodiscard]] codec::KeyView key() const { return {key_number, bytes.view().substr(0, key_bytes)}; }
    /// In the current session.
    [[nodiscard]] bool is_unsent() const { return in_fresh.is_linked() || in_returned.is_linked(); }

    Lane* lane = nullptr;
    std::uint64_t serial = 0;
    std::uint64_t key_number = 0;
    /// The key's text, the headers, then the variables.
    codec::Buffer bytes;
    std::size_t key_bytes = 0;
    std::size_t headers_bytes = 0;
    std::optional<std::uint64_t> stream;
    bool again = false;
    bool cancelled = false;
    ListHook in_fresh;
    SetHook in_returned;
  };

  /// The jobs of one type and tenant. Lanes have their own limits, so that one that no one serves blocks no other.
  struct Lane : TableHook {
    [[nodiscard]] codec::KeyView key() const { return {0, name}; }
    [[nodiscard]] std::string_view job_type() const { return std::string_view(name).substr(0, job_type_bytes); }
    [[nodiscard]] std::string_view tenant() const { return std::string_view(name).substr(job_type_bytes + 1); }
    [[nodiscard]] bool may_send() const { return sent_count < std::min(job_count, window); }
    [[nodiscard]] Pending& oldest_unsent() { return returned.empty() ? fresh.front() : returned.front(); }

    /// The job type, a NUL, and the tenant.
    std::string name;
    std::size_t job_type_bytes = 0;
    /// Its unsent jobs: those never sent, and the older ones that have come back.
    LinkedList<Pending, &Pending::in_fresh> fresh;
    SortedList<Pending, &Pending::in_returned, &Pending::serial> returned;
    std::size_t job_count = 0;
    std::size_t total_bytes = 0;
    std::size_t sent_count = 0;
    /// After `full`, how many jobs the sidecar is trusted to hold. It widens at each `widen_at`.
    std::size_t window = SIZE_MAX;
    Millis pause{};
    Instant widen_at;
    ListHook in_ready;
    SetHook by_widen_at;
  };

  void on_open() override;
  void on_lost() override;
  void on_over() override;
  void on_events(const std::vector<codec::Event>& events) override;
  void on_timer() override;
  void write_requests() override;

  Lane& lane_for(const Offer& offer);

  void write_offers();
  void write_cancels();
  /// Returns false if the request is full.
  bool write_lane(Lane& lane, codec::RequestDraft& request);
  void on_returned(Pending& job, std::string_view reason);
  void mark_unsent(Pending& job);
  void mark_sent(Pending& job);
  void update_readiness(Lane& lane);
  void erase(Lane& lane);
  Outcome& conclude(Pending& job, Outcome::Kind kind);
  void give_up(Pending& job, std::string_view reason) { conclude(job, Outcome::Kind::returned).reason = reason; }

  Limits limits_;
  KeyedTable<Lane> lanes_;
  Spares<std::unique_ptr<Lane>> spare_lanes_;
  std::string lane_name_;
  Lane* last_lane_ = nullptr;
  LinkedList<Lane, &Lane::in_ready> ready_lanes_;
  SortedList<Lane, &Lane::by_widen_at, &Lane::widen_at> narrowed_lanes_;
  KeyedTable<Pending> pending_;
  /// Finished records, whose buffers the next jobs reuse.
  Spares<std::unique_ptr<Pending>> spare_;
  std::deque<Key> cancels_;
  std::uint64_t next_serial_ = 0;
  std::size_t unsent_bytes_ = 0;
  std::size_t offers_unanswered_ = 0;
};

}  // namespace jobstream::bus
