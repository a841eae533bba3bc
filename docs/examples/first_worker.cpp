// The smallest gateway. Usage: first_worker [SIDECAR]
#include <jobstream/gateway.hpp>

int main(int argc, char** argv) {
  jobstream::Gateway gateway;
  gateway.add_worker({.job_type = "square"}, [](jobstream::Job job) {
    const std::int64_t n = job.variables()["n"].as<std::int32_t>();
    job.complete(jobstream::Variables().set("square", n * n));
  });
  gateway.add_sidecar(argc > 1 ? argv[1] : "127.0.0.1:5570");
  gateway.wait();
}
