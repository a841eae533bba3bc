#pragma once

#include <deque>

#include "codec/messages/find_job.hpp"
#include "sidecar/core/model/namespace.hpp"

namespace jobstream::core {

/// Remembers how the latest jobs ended, in bounded memory. Every job is added and hardly any is looked for, so it is a
/// plain log without an index.
class EndedJobs {
 public:
  /// No text of the job may be over 255 bytes.
  void add(const Namespace& space, const codec::EndedJobView& job);
  /// Each broker's latest. The views last until the next add().
  [[nodiscard]] std::vector<codec::EndedJobView> find(const Namespace& space, codec::KeyView key) const;

 private:
  /// Blocks of entries, oldest first.
  using Log = std::deque<codec::Buffer>;

  static codec::Buffer& block_with_room(Log& log, std::size_t more_bytes);

  // A flood of successes must not push out the failure that someone is about to ask for.
  Log completed_;
  Log others_;
  std::uint64_t added_ = 0;
};

}  // namespace jobstream::core
