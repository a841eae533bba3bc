#include "sidecar/cli/sidecars.hpp"

namespace jobstream::cli {
namespace {

int drain(Sidecars& sidecars) {
  const auto answers = sidecars.ask([](bus::OperatorClient& client) {
    client.drain();
    return Variables().set("drained", true);
  });
  return sidecars.report(answers, [](const Sidecars::Answer& answer) { return answer.endpoint + ": drained."; });
}

}  // namespace

Command drain_command() {
  const auto sidecars = std::make_shared<Sidecars>();
  std::vector<Flag> flags;
  sidecars->add_flags(flags);
  return {"drain", "Shut a sidecar down gracefully, and return once that is over",
          "jobstream drain --connect 127.0.0.1:5570", std::move(flags), [sidecars] { return drain(*sidecars); }};
}

}  // namespace jobstream::cli
