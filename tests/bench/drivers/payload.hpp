#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "jobstream/value.hpp"
#include "tests/bench/drivers/flags.hpp"

namespace bench {

/// One job to offer.
struct Ticket {
  std::uint64_t key = 0;
  /// When it should have been offered, or 0 if it is not timed.
  std::int64_t due_ns = 0;
};

inline constexpr std::size_t key_bytes = sizeof(Ticket::key);

/// A job's variables. Their encoding ends in the due time, so every system's worker reads it alike.
jobstream::Variables make_variables(const Flags& flags);
void set_due_time(jobstream::Variables& variables, std::int64_t due_ns);
std::int64_t due_time_of(std::string_view variables);

/// What the other systems carry as opaque bytes: the key, then the same encoded variables. A reply is the key.
class Record {
 public:
  explicit Record(const Flags& flags);
  /// The view lasts until the next call.
  std::string_view encode(Ticket ticket);
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }

 private:
  std::string bytes_;
};

inline std::uint64_t key_of(std::string_view record_or_reply) {
  std::uint64_t key = 0;
  std::memcpy(&key, record_or_reply.data(), key_bytes);
  return key;
}

}  // namespace bench
