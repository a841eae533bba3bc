#pragma once

#include "bus/broker/pending_offer.hpp"
#include "codec/base/pool.hpp"
#include "codec/messages/events.hpp"
#include "codec/messages/requests.hpp"
#include "jobstream/broker.hpp"

namespace jobstream::bus {

/// Owns a broker's offers by key, and says which to accept and which to send next. The most urgent goes first. Among
/// equals, the queues take turns, and each sends its oldest.
class OfferTable {
 public:
  struct Limits {
    std::size_t max_pending_jobs = 0;
    std::size_t max_pending_bytes = 0;
  };

  /// Each concurrency key may have the whole of the limits. A queue's blocked offers may have this many times as much.
  static constexpr std::size_t blocked_limit_factor = 4;

  OfferTable(Limits limits, codec::RunId first_run);

  /// Throws std::invalid_argument for a bad field.
  Admission add(const Offer& offer, std::optional<std::uint64_t> stream, bool over_limit);
  [[nodiscard]] PendingOffer* find(codec::KeyView key) const { return offers_.find(key); }
  /// Call it for each event of a batch, with those from there on. It loads what the later ones will need into the
  /// cache.
  void warm_up(std::span<const codec::Event> upcoming) const;

  void erase(PendingOffer& offer);

  /// Null if every unsent offer waits for a window.
  [[nodiscard]] PendingOffer* next_to_send() { return sendable_.empty() ? nullptr : sendable_.front().next; }
  void on_sent(PendingOffer& offer);
  /// The sidecar has no room for it now, so fewer like it are sent for a while.
  void on_given_back(PendingOffer& offer, bool may_be_running, Instant now);
  void on_session_lost(PendingOffer& offer);
  /// Lets it take over what an earlier process of this broker has left: its given run, or else any.
  static void inherit(PendingOffer& offer);
  static void forget_run(PendingOffer& offer) { offer.run = codec::unknown_run; }
  static void mark_cancelled(PendingOffer& offer) { offer.cancelled = true; }
  /// For a sent offer.
  static void set_checkpoint(PendingOffer& offer, std::string_view value) {
    offer.progress = std::make_unique<std::string>(value);
  }

  void widen_due_windows(Instant now);
  void open_all_windows();
  [[nodiscard]] Instant next_due() const { return std::min(narrowed_queues_.next_due(), narrowed_lines_.next_due()); }

  [[nodiscard]] std::vector<PendingOffer*> oldest_first() const { return offers_.sorted_by(&PendingOffer::serial); }
  [[nodiscard]] bool has_sendable() const { return !sendable_.empty(); }
  [[nodiscard]] std::size_t unsent_bytes() const { return unsent_bytes_; }
  [[nodiscard]] std::size_t size() const { return offers_.size(); }

 private:
  template <class Record>
  Record& find_or_make(KeyedTable<Record, PooledDeleter>& table, std::string_view job_type, std::string_view label);
  OfferQueue& queue_for(const Offer& offer);
  KeyLine& line_for(const Offer& offer);
  void erase_if_empty(OfferQueue& queue);
  void erase_if_empty(KeyLine& line);
  PendingOffer& insert(const Offer& offer);

  void become(PendingOffer& offer, OfferState state);
  void enter_state(PendingOffer& offer);
  void leave_state(PendingOffer& offer);
  /// Call these after any change that may alter what is to be sent next.
  void update(KeyLine& line);
  void update(OfferQueue& queue);

  PendingLoad::Size limit_;
  PendingLoad::Size blocked_limit_;
  Pool pool_;
  KeyedTable<OfferQueue, PooledDeleter> queues_;
  KeyedTable<KeyLine, PooledDeleter> lines_;
  KeyedTable<PendingOffer, PooledDeleter> offers_;
  /// The one that was last asked for, or null.
  OfferQueue* recent_queue_ = nullptr;
  /// Kept for its buffer.
  std::string name_;
  /// Those of one rank are in the order of their turns.
  SortedList<OfferQueue, &OfferQueue::in_sendable, &OfferQueue::rank> sendable_;
  std::size_t sent_in_turn_ = 0;
  NarrowedWindows<OfferQueue> narrowed_queues_;
  NarrowedWindows<KeyLine> narrowed_lines_;
  std::uint64_t next_serial_ = 0;
  codec::RunId last_run_;
  std::size_t unsent_bytes_ = 0;
};

}  // namespace jobstream::bus
