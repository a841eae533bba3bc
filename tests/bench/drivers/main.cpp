#include <array>
#include <csignal>
#include <cstdio>
#include <exception>

#include "tests/bench/drivers/process.hpp"
#include "tests/bench/drivers/roles.hpp"

namespace bench {
namespace {

struct Role {
  std::string_view system;
  std::string_view name;
  void (*play)(const Flags&);
  std::string_view default_server;
  /// Its client can send from one thread while it receives on another.
  bool can_pace = false;
};

constexpr std::array<Role, 19> roles{{
    {"jobstream", "producer", jobstream_producer, "127.0.0.1:5570", true},
    {"jobstream", "worker", jobstream_worker, "127.0.0.1:5570"},
    {"jobstream", "holder", jobstream_holder, "127.0.0.1:5570"},
    {"jobstream", "counter", jobstream_counter, "127.0.0.1:5570"},
    {"jobstream", "filler", jobstream_filler, "127.0.0.1:5570"},
    {"jobstream", "drainer", jobstream_drainer, "127.0.0.1:5570"},
    {"jobstream", "sleeper", jobstream_sleeper, "127.0.0.1:5570"},
    {"jobstream", "burster", jobstream_burster, "127.0.0.1:5570"},
    {"jobstream", "mover", jobstream_mover, "127.0.0.1:5570"},
    {"jobstream", "payload", jobstream_payload, ""},
    {"nats", "producer", nats_producer, "127.0.0.1:4222", true},
    {"nats", "worker", nats_worker, "127.0.0.1:4222"},
    {"jetstream", "producer", jetstream_producer, "127.0.0.1:4222", true},
    {"jetstream", "worker", jetstream_worker, "127.0.0.1:4222"},
    {"redis", "producer", redis_producer, "127.0.0.1:6379"},
    {"redis", "worker", redis_worker, "127.0.0.1:6379"},
    {"relay", "producer", relay_producer, "127.0.0.1:5580"},
    {"relay", "worker", relay_worker, "127.0.0.1:5580"},
    {"relay", "server", relay_server, "127.0.0.1:5580"},
}};

void play(const Role& role, std::span<char*> words) try {
  Flags flags(words);
  if (flags.server.empty()) flags.server = role.default_server;
  if (flags.jobs_per_s > 0 && !role.can_pace) fail("this role has no --jobs-per-s");
  block_signal(SIGUSR1);
  role.play(flags);
} catch (const std::exception& error) {
  fail(error.what());
}

}  // namespace
}  // namespace bench

int main(int count, char** arguments) {
  const std::span words(arguments, static_cast<std::size_t>(count));
  for (const bench::Role& role : bench::roles) {
    if (words.size() < 3 || role.system != words[1] || role.name != words[2]) continue;
    bench::play(role, words.subspan(3));
    return 0;
  }
  std::fputs(bench::usage, stderr);
  return 2;
}
