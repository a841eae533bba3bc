#pragma once

#include <deque>
#include <map>

#include "codec/messages/find_job.hpp"

namespace jobstream::core {

/// A log of how the latest jobs ended, in bounded memory. Every job is added and hardly any is looked for, so it has no
/// index. Jobs in a row mostly have the same names, which are therefore written once for a group of them.
///
/// No text may be over 255 bytes.
class EndedJobs {
 public:
  /// The serials of a queue, a broker's session and a gateway's. Jobs that agree on these have the same names.
  using GroupId = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;

  struct Names {
    std::uint64_t space_serial = 0;
    std::string_view broker{};
    std::string_view job_type{};
    std::string_view tenant{};
    std::string_view gateway{};
  };

  struct Entry {
    /// Higher for a later one, also across logs.
    std::uint64_t number = 0;
    std::uint64_t ended_at_unix_ms = 0;
    codec::JobTimes times{};
    std::uint32_t attempt = 0;
    codec::EventKind event = codec::EventKind::completed;
  };

  /// By broker name, with the entry's number.
  using Latest = std::map<std::string_view, std::pair<std::uint64_t, codec::EndedJobView>>;

  /// Unless this is true, call start_group() before add().
  [[nodiscard]] bool can_add_to(const GroupId& group) const {
    return group_ == group && open_.size() + max_item_bytes <= block_bytes;
  }
  /// Without an ID, the group is for one job.
  void start_group(const Names& names, std::optional<GroupId> group = {});
  void add(const Entry& entry, codec::KeyView key, std::string_view detail);

  /// Adds to `latest` what is later than it has. The views last until the next start_group().
  void find(std::uint64_t space_serial, codec::KeyView key, Latest& latest) const;

 private:
  static constexpr std::size_t block_bytes = 64 * kibibyte;
  static constexpr std::size_t max_blocks = 32;
  /// No less than a job takes with a group of its own.
  static constexpr std::size_t max_item_bytes = 2 * kibibyte;

  /// The log is in blocks, each of which starts with a group. The full ones are oldest first.
  std::deque<codec::Buffer> full_;
  codec::Buffer open_;
  std::optional<GroupId> group_;
};

}  // namespace jobstream::core
