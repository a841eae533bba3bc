#pragma once

#include "codec/base/intrusive.hpp"
#include "codec/base/keyed_table.hpp"
#include "codec/base/pool.hpp"
#include "codec/messages/requests.hpp"
#include "jobstream/broker.hpp"

namespace jobstream::bus {

struct OfferQueue;

enum class OfferState : std::uint8_t {
  /// No sidecar has seen it.
  fresh,
  /// The current session has offered it, and is owed its final event.
  sent,
  /// It was given back, or its session was lost, and it will be sent again.
  returned,
};

/// A job from its acceptance to its outcome. The OfferTable owns it, and makes every change to it. The key's
/// text, the headers and the variables follow it in the same allocation.
struct PendingOffer : TableHook {
  [[nodiscard]] codec::KeyView key() const { return {key_number, payload().substr(0, key_bytes)}; }
  [[nodiscard]] std::string_view payload() const { return {reinterpret_cast<const char*>(this + 1), payload_bytes}; }
  /// Empty if it has none.
  [[nodiscard]] std::string_view checkpoint() const { return progress ? *progress : std::string_view(); }
  /// It leaves out the checkpoint.
  [[nodiscard]] codec::OfferedJob to_message() const;
  /// No less than it takes in a request, apart from its type and tenant.
  [[nodiscard]] std::size_t message_bytes() const {
    return payload_bytes + concurrency_key.size() + checkpoint().size() + framing_bytes;
  }

  static constexpr std::size_t framing_bytes = 176;

  OfferQueue* queue = nullptr;
  std::uint64_t serial = 0;
  std::uint64_t key_number = 0;
  std::size_t payload_bytes = 0;
  std::size_t key_bytes = 0;
  std::size_t headers_bytes = 0;
  std::optional<std::uint64_t> stream;
  /// Unknown if an earlier process may have started the run.
  codec::RunId run = codec::unknown_run;
  OfferState state = OfferState::fresh;
  bool again = false;
  bool cancelled = false;
  /// The application chose the run, so it means the same in every process.
  bool has_given_run = false;
  codec::Priority priority = 0;
  std::string concurrency_key;
  std::uint32_t concurrency_limit = 1;
  std::unique_ptr<std::string> progress;
  ListHook in_fresh;
  SetHook in_returned;
};

/// The offers of one type and tenant. Each queue has its own limits, so that one that no worker serves blocks no other.
struct OfferQueue : TableHook {
  [[nodiscard]] codec::KeyView key() const { return {0, name}; }
  [[nodiscard]] std::string_view job_type() const { return std::string_view(name).substr(0, job_type_bytes); }
  [[nodiscard]] std::string_view tenant() const { return std::string_view(name).substr(job_type_bytes + 1); }

  /// The job type, a NUL, and the tenant.
  std::string name;
  std::size_t job_type_bytes = 0;
  LinkedList<PendingOffer, &PendingOffer::in_fresh> fresh;
  /// These are older than any fresh one, and go first.
  SortedList<PendingOffer, &PendingOffer::in_returned, &PendingOffer::serial> returned;
  std::size_t offer_count = 0;
  std::size_t total_bytes = 0;
  std::size_t sent_count = 0;
  /// The send window: how many may be sent at once. It narrows when the sidecar is full, and widens after each pause.
  std::size_t window = SIZE_MAX;
  Millis pause{};
  Instant widen_at;
  ListHook in_sendable;
  SetHook by_widen_at;
};

/// Owns a broker's offers by key, and says which to send next.
class OfferTable {
 public:
  struct Limits {
    std::size_t max_pending_jobs = 0;
    std::size_t max_pending_bytes = 0;
  };

  OfferTable(Limits limits, codec::RunId first_run) : limits_(limits), last_run_(first_run) {}

  /// Throws std::invalid_argument for a bad job type or tenant.
  Admission add(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit);
  [[nodiscard]] PendingOffer* find(codec::KeyView key) const { return offers_.find(key); }

  void erase(PendingOffer& offer);

  /// Null if every unsent offer waits for its window.
  [[nodiscard]] PendingOffer* next_to_send();
  void on_sent(PendingOffer& offer);
  /// The sidecar has no room for it now, so its queue sends fewer for a while.
  void on_given_back(PendingOffer& offer, bool may_be_running, Instant now);
  void on_session_lost(PendingOffer& offer);
  /// Lets it take over what an earlier process of this broker has left: its given run, or else any.
  static void inherit(PendingOffer& offer);
  static void forget_run(PendingOffer& offer) { offer.run = codec::unknown_run; }
  /// For a sent offer.
  void set_checkpoint(PendingOffer& offer, std::string_view value) {
    offer.progress = std::make_unique<std::string>(value);
  }
  static void mark_cancelled(PendingOffer& offer) { offer.cancelled = true; }

  void widen_due_windows(Instant now);
  void open_all_windows();
  [[nodiscard]] Instant next_due() const { return narrowed_.empty() ? never : narrowed_.front().widen_at; }

  [[nodiscard]] std::vector<PendingOffer*> oldest_first() const { return offers_.sorted_by(&PendingOffer::serial); }
  [[nodiscard]] bool has_sendable() const { return !sendable_.empty(); }
  [[nodiscard]] std::size_t unsent_bytes() const { return unsent_bytes_; }
  [[nodiscard]] std::size_t size() const { return offers_.size(); }

 private:
  OfferQueue& queue_for(const Offer& offer);
  void become(PendingOffer& offer, OfferState state);
  void leave_state(PendingOffer& offer);
  void update_sendable(OfferQueue& queue);

  Limits limits_;
  Pool pool_;
  KeyedTable<OfferQueue, PooledDeleter> queues_;
  KeyedTable<PendingOffer, PooledDeleter> offers_;
  /// The one that was last asked for, or null.
  OfferQueue* recent_queue_ = nullptr;
  /// Kept for its buffer.
  std::string queue_name_;
  /// In the order of their turns.
  LinkedList<OfferQueue, &OfferQueue::in_sendable> sendable_;
  std::size_t sent_in_turn_ = 0;
  SortedList<OfferQueue, &OfferQueue::by_widen_at, &OfferQueue::widen_at> narrowed_;
  std::uint64_t next_serial_ = 0;
  codec::RunId last_run_;
  std::size_t unsent_bytes_ = 0;
};

}  // namespace jobstream::bus
