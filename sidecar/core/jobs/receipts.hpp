#pragma once

#include "sidecar/core/model/memory.hpp"
#include "sidecar/core/model/session.hpp"

namespace jobstream::core {

/// Owns the receipts. A job's record ends with its final event, so a receipt is all that is left of it until the
/// broker confirms. Lifecycle decides what the end of a receipt means.
class Receipts {
 public:
  explicit Receipts(JobMemory& memory) : memory_(memory) {}

  /// The key must have no receipt. `encoded` is the event as the broker gets it.
  void add(Broker& broker, const codec::Event& event, std::string_view encoded, Provenance provenance,
           Reporter reporter) {
    Pooled<Receipt> receipt = pool_.make<Receipt>(event.key.text.size() + encoded.size());
    receipt->provenance = std::move(provenance);
    receipt->reporter = reporter;
    receipt->key_number = event.key.number;
    receipt->key_bytes = static_cast<std::uint8_t>(event.key.text.size());
    receipt->event_bytes = static_cast<std::uint32_t>(encoded.size());
    receipt->is_failure = event.kind == codec::EventKind::failed;
    std::ranges::copy(encoded, std::ranges::copy(event.key.text, reinterpret_cast<char*>(receipt.get() + 1)).out);
    broker.receipts_bytes += receipt->cost_bytes();
    memory_.receipts_bytes += receipt->cost_bytes();
    broker.receipts.insert(std::move(receipt));
  }

  void erase(Broker& broker, Receipt& receipt) {
    broker.receipts_bytes -= receipt.cost_bytes();
    memory_.receipts_bytes -= receipt.cost_bytes();
    const std::size_t payload_bytes = receipt.payload_bytes();
    pool_.recycle(broker.receipts.extract(receipt), payload_bytes);
  }

 private:
  JobMemory& memory_;
  Pool pool_;
};

}  // namespace jobstream::core
