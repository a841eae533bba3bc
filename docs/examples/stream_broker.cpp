// A broker that picks the stream itself: it pushes one job to each that squares numbers.
// Usage: stream_broker [SIDECAR]
#include <iostream>
#include <jobstream/broker.hpp>

int main(int argc, char** argv) {
  const auto print = [](const jobstream::Outcome& outcome) {
    const bool completed = outcome.kind == jobstream::Outcome::Kind::completed;
    std::cout << outcome.key.to_string() << ' '
              << (completed ? outcome.variables.to_json() : outcome.error + outcome.reason) << '\n';
  };
  jobstream::GatewayStreamer streamer({.endpoint = argc > 1 ? argv[1] : "127.0.0.1:5570", .on_outcome = print});
  for (const jobstream::GatewayStream& stream : streamer.streams("square", jobstream::default_tenant)) {
    const std::string key = stream.gateway() + '/' + std::to_string(stream.number());
    stream.push({.key = key, .job_type = "square", .variables = jobstream::Variables().set("n", 7)});
  }
  streamer.wait_until_idle();
}
