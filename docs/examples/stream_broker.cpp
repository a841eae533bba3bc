// A broker that picks the stream itself: it pushes one job to each that squares numbers.
// Usage: stream_broker [SIDECAR]
#include <iostream>
#include <jobstream/broker.hpp>

int main(int argc, char** argv) {
  const auto print = [](const jobstream::Outcome& outcome) { std::cout << outcome.to_json() << '\n'; };
  jobstream::GatewayStreamer streamer({.endpoint = argc > 1 ? argv[1] : "127.0.0.1:5570", .on_outcome = print});
  for (const jobstream::GatewayStream& stream : streamer.streams("square", jobstream::default_tenant)) {
    const std::string key = stream.gateway() + '/' + std::to_string(stream.number());
    stream.push({.key = key, .job_type = "square", .variables = jobstream::Variables().set("n", 7)});
  }
  streamer.wait_until_idle();
}
