// The smallest broker: it has ten numbers squared. Usage: first_broker [SIDECAR]
#include <iostream>
#include <jobstream/broker.hpp>

int main(int argc, char** argv) {
  const auto print = [](const jobstream::Outcome& outcome) { std::cout << outcome.to_json() << '\n'; };
  jobstream::GatewayStreamer streamer({.endpoint = argc > 1 ? argv[1] : "127.0.0.1:5570", .on_outcome = print});
  for (int n = 1; n <= 10; ++n) {
    streamer.offer({.key = n, .job_type = "square", .variables = jobstream::Variables().set("n", n)});
  }
  streamer.wait_until_idle();
}
