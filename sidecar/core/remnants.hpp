#pragma once

#include "sidecar/core/model.hpp"

namespace jobstream::core {

/// Owns the unmatched leases' records, the kept results and the holds. A broker name and key have one at most.
class Remnants {
 public:
  explicit Remnants(JobMemory& memory) : memory_(memory) {}

  static Remnant* find(Namespace& space, std::string_view broker, codec::KeyView key) {
    if (space.remnants.empty()) return nullptr;
    const auto found = space.remnants.find(RemnantOrder::View(broker, key));
    return found == space.remnants.end() ? nullptr : &found->second;
  }
  static bool any_for(const Namespace& space, std::string_view broker);

  /// Each of these replaces what was there.
  void add_unmatched(Namespace& space, std::string_view broker, codec::KeyView key, Lease& lease);
  void add_kept(Namespace& space, std::string_view broker, const codec::Event& event, Provenance provenance,
                Instant until);
  void add_hold(Namespace& space, std::string_view broker, codec::KeyView key, Instant until);

  /// An unmatched lease is left pointing at nothing.
  void erase(Remnant& remnant);

  [[nodiscard]] Remnant* oldest_kept() { return kept_.empty() ? nullptr : &kept_.front(); }
  /// The kept result or hold that ends first.
  [[nodiscard]] Remnant* next_to_expire();

  static std::size_t cost_bytes(std::string_view broker, codec::KeyView key, std::size_t event_bytes = 0);

 private:
  Remnant& add(Namespace& space, std::string_view broker, codec::KeyView key, Remnant remnant);

  JobMemory& memory_;
  SortedList<Remnant, &Remnant::by_expiry, &Remnant::until> kept_;
  SortedList<Remnant, &Remnant::by_expiry, &Remnant::until> holds_;
};

}  // namespace jobstream::core
