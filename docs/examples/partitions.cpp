// Leads several partitions from one process, with one job each.
// Usage: partitions SIDECAR TERM
#include <array>
#include <iostream>
#include <jobstream/broker.hpp>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::uint64_t term = std::stoull(argv[2]);

  jobstream::StreamerGroup group;
  std::array<std::optional<jobstream::GatewayStreamer>, 256> partitions;
  for (std::size_t n = 0; n < partitions.size(); ++n) {
    const auto store = [&partition = partitions[n]](const jobstream::Outcome& outcome) {
      std::cout << outcome.to_json() << '\n' << std::flush;
      partition->confirm(outcome);
    };
    const jobstream::GatewayStreamer::Options options{.endpoint = argv[1],
                                                      .connection = {.name = "p" + std::to_string(n)},
                                                      .on_outcome = store,
                                                      .term = term,
                                                      .confirms = true};
    partitions[n].emplace(group, options);
    partitions[n]->offer({.key = n, .job_type = "square", .variables = jobstream::Variables().set("n", n)});
  }
  for (auto& partition : partitions) partition->wait_until_idle();
}
