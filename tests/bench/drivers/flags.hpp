#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace bench {

/// The settings of every role. `usage` describes them.
struct Flags {
  std::string server;
  std::vector<std::string> more_servers;
  std::string push = "127.0.0.1:5581";
  std::string shape = "value";
  std::size_t value_bytes = 256;
  std::size_t in_flight = 4096;
  std::size_t jobs_per_s = 0;
  std::size_t jobs = 0;
  std::size_t warm_up_ms = 200;
  std::size_t window_ms = 1000;
  std::size_t seed = 0;
  std::size_t long_job_ms = 2000;
  std::size_t moves = 20;
  std::string group_by = "priority";
  std::size_t groups = 1;
  std::vector<int> watched_pids;
  std::size_t capacity = 4096;
  std::size_t types = 1;
  std::size_t gateways = 1;
  std::size_t reclaim_ms;
  std::vector<std::string> fetched_variables;
  std::string secret_key_file;
  std::string server_key_file;
  bool timed = false;
  bool paused = false;
  bool send_asap = false;
  bool confirm = false;

  /// Throws std::invalid_argument that names the flag.
  explicit Flags(std::span<char*> words);
};

extern const char* const usage;

}  // namespace bench
