// What a gateway says about results that it cannot deliver.
#pragma once

#include <span>

#include "bus/gateway/task.hpp"
#include "codec/base/key_view.hpp"

namespace jobstream::bus {

inline std::vector<Key> keys_of_results(const LinkedList<Task, &Task::in_sidecar>& tasks) {
  std::vector<Key> keys;
  for (const Task& task : tasks) {
    if (task.has_result()) keys.push_back(task.job_key);
  }
  return keys;
}

/// Such as `the results of 2 jobs: 7, "a"`.
inline std::string describe_results(std::span<const Key> keys) {
  constexpr std::size_t most_named = 10;
  std::string text =
      keys.size() == 1 ? "the result of 1 job" : "the results of " + std::to_string(keys.size()) + " jobs";
  const char* separator = ": ";
  for (const Key& key : keys.first(std::min(keys.size(), most_named)))
    text.append(std::exchange(separator, ", ")).append(codec::describe_key(key));
  if (keys.size() > most_named) text += " and " + std::to_string(keys.size() - most_named) + " more";
  return text;
}

inline Notice results_waiting(const std::string& endpoint, std::span<const Key> keys) {
  return {Notice::Kind::disconnected, endpoint, "results_waiting",
          "waiting for " + endpoint + " to take " + describe_results(keys)};
}

inline Notice results_dropped(const std::string& endpoint, std::span<const Key> keys) {
  return {Notice::Kind::refused, endpoint, "results_dropped",
          "gave up waiting for " + endpoint + " to take " + describe_results(keys)};
}

}  // namespace jobstream::bus
