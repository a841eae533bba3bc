#pragma once

#include <memory>

#include "codec/base/intrusive.hpp"
#include "codec/base/keyed_table.hpp"
#include "codec/messages/requests.hpp"
#include "sidecar/core/recycler.hpp"

namespace jobstream::core {

struct Broker;
struct Lease;
struct Queue;

/// Where in its queue a job waits.
enum class Lane : std::uint8_t { none, runnable, last_attempt, held };

/// An offered job with no final event yet. Its key's text, headers and variables follow it in the same allocation.
struct Job : TableHook {
  struct Deleter {
    void operator()(Job* job) const;
  };
  using Ptr = std::unique_ptr<Job, Deleter>;

  /// What a job costs beyond its payload: this struct, its table entry, and its lease while it runs.
  static constexpr std::size_t overhead_bytes = 192;

  static Ptr make(const codec::OfferedJob& offer, Recycler& recycler);
  static void recycle(Ptr job, Recycler& recycler);

  [[nodiscard]] codec::KeyView key() const { return {key_number, {payload(), key_bytes}}; }
  [[nodiscard]] std::string_view headers() const { return {payload() + key_bytes, headers_bytes}; }
  [[nodiscard]] std::string_view variables() const { return {payload() + key_bytes + headers_bytes, variables_bytes}; }
  [[nodiscard]] std::size_t cost_bytes() const { return overhead_bytes + key_bytes + headers_bytes + variables_bytes; }

  SetHook in_lane{};
  /// Unique, so it is the job's place in line too.
  Instant offered_at{};
  Broker* broker = nullptr;
  Queue* queue = nullptr;
  Lease* lease = nullptr;
  std::uint64_t key_number = 0;
  std::uint32_t headers_bytes = 0;
  std::uint32_t variables_bytes = 0;
  std::uint32_t attempt = 0;
  std::uint16_t lost_leases = 0;
  std::uint8_t key_bytes = 0;
  Lane lane : 2 = Lane::none;
  bool again : 1 = false;
  bool targeted : 1 = false;
  /// Its latest lease is among the lost ones, and a reclaim would take that back.
  bool just_lost : 1 = false;

 private:
  [[nodiscard]] const char* payload() const { return reinterpret_cast<const char*>(this + 1); }
};

}  // namespace jobstream::core
