// Finding a job by a key from the command line, where 42 may be the number or the string.
#pragma once

#include <charconv>

#include "bus/runtime/operator_client.hpp"
#include "codec/msgpack/map_builder.hpp"
#include "sidecar/cli/replies.hpp"

namespace jobstream::cli {

/// The string, and then the number if `text` is one.
inline std::vector<Key> keys_spelt(const std::string& text) {
  std::vector<Key> keys{text};
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  if (std::to_string(number) == text) keys.emplace_back(number);
  return keys;
}

/// One reply to `find_job` for all of the keys.
inline Variables find_jobs(bus::OperatorClient& client, const std::vector<Key>& keys) {
  std::vector<Variables> replies;
  replies.reserve(keys.size());
  std::vector<codec::Packed> jobs;
  std::vector<codec::Packed> recent;
  for (const Key& key : keys) {
    const Value reply = replies.emplace_back(client.find_job(key)).view();
    for (const Value job : items_at(reply, "jobs")) jobs.push_back({job.msgpack()});
    for (const Value job : items_at(reply, "recent")) recent.push_back({job.msgpack()});
  }
  codec::MapBuilder merged;
  merged.add("jobs", jobs);
  if (!recent.empty()) merged.add("recent", recent);
  return Variables(Value(merged.msgpack()));
}

}  // namespace jobstream::cli
