#pragma once

#include <deque>

#include "codec/base/fifo.hpp"
#include "codec/messages/confirm.hpp"

namespace jobstream::bus {

/// A broker's confirmations in order, each from the application's call until a sidecar has answered it.
class ConfirmationQueue {
 public:
  /// No less than a confirmation of this key takes in a request.
  static std::size_t message_bytes(codec::KeyView key) { return key.text.size() + framing_bytes; }

  void add(const Key& key, codec::RunId run) {
    entries_.push_back({key, run});
    unsent_bytes_ += message_bytes(codec::KeyView::of(key));
  }

  /// Passes the unsent ones to `take` until it returns false. Those that it took are the next batch.
  template <class Take>
  void send_batch(Take&& take) {
    std::size_t count = 0;
    for (auto entry = after(sent_count_); entry != entries_.end(); ++entry, ++count) {
      const codec::KeyView key = codec::KeyView::of(entry->key);
      if (!take(codec::Confirmation{key, entry->run})) break;
      unsent_bytes_ -= message_bytes(key);
    }
    sent_count_ += count;
    batch_sizes_.push_back(count);
  }

  /// None of it needed a request.
  void drop_last_batch() {
    entries_.rerase(after(sent_count_ - batch_sizes_.back()), after(sent_count_));
    sent_count_ -= batch_sizes_.back();
    batch_sizes_.pop_back();
  }

  /// The oldest batch has had its reply.
  void on_answered() {
    entries_.erase_begin(batch_sizes_.front());
    sent_count_ -= batch_sizes_.front();
    batch_sizes_.pop_front();
  }

  /// The unanswered ones are unsent again.
  void on_session_lost() {
    for (; sent_count_ > 0; --sent_count_)
      unsent_bytes_ += message_bytes(codec::KeyView::of(entries_[sent_count_ - 1].key));
    batch_sizes_.clear();
  }

  void clear() { *this = {}; }

  [[nodiscard]] bool has_unsent() const { return unsent_bytes_ > 0; }
  [[nodiscard]] std::size_t unsent_bytes() const { return unsent_bytes_; }
  [[nodiscard]] std::size_t batches_unanswered() const { return batch_sizes_.size(); }

 private:
  struct Entry {
    Key key;
    codec::RunId run = codec::unknown_run;
  };

  static constexpr std::size_t framing_bytes = 24;

  Fifo<Entry>::iterator after(std::size_t count) { return entries_.begin() + static_cast<std::ptrdiff_t>(count); }

  /// The first `sent_count_` are in the unanswered batches.
  Fifo<Entry> entries_;
  std::size_t sent_count_ = 0;
  std::deque<std::size_t> batch_sizes_;
  std::size_t unsent_bytes_ = 0;
};

}  // namespace jobstream::bus
