#include <fmt/format.h>

#include <algorithm>

#include "sidecar/cli/sidecars.hpp"

namespace jobstream::cli {
namespace {

struct EvictOptions {
  Sidecars sidecars;
  std::string gateway;
  std::string epoch;
};

bool was_evicted(const Sidecars::Answer& answer) { return answer.reply.view().get_or("evicted", false); }

int evict(EvictOptions& options) {
  const auto answers = options.sidecars.ask([&](bus::OperatorClient& client) {
    return client.evict(options.gateway,
                        options.epoch.empty() ? std::nullopt : std::optional<std::string_view>(options.epoch));
  });
  const int exit_code = options.sidecars.report(answers, [&](const Sidecars::Answer& answer) {
    if (!was_evicted(answer)) {
      return fmt::format("{}: there is no gateway {}{}.", answer.endpoint, options.gateway,
                         options.epoch.empty() ? "" : " with that epoch");
    }
    return fmt::format("{}: evicted gateway {}; workers removed: {}.", answer.endpoint, options.gateway,
                       answer.reply["removed"].as<std::uint64_t>());
  });
  return std::ranges::any_of(answers, was_evicted) ? exit_code : exit_failure;
}

}  // namespace

Command evict_command() {
  const auto options = std::make_shared<EvictOptions>();
  std::vector<Flag> flags{
      text_flag("GATEWAY", "", "The gateway's name", options->gateway, check_name)
          .as(Flag::Kind::positional)
          .required(),
      text_flag("epoch", "EPOCH", "Only if its session has this epoch", options->epoch, check_name)};
  options->sidecars.add_flags(flags);
  return {"evict", "End a gateway's session, so that its jobs move; a live gateway connects again",
          "jobstream evict gw-1 --connect 127.0.0.1:5570", std::move(flags), [options] { return evict(*options); }};
}

}  // namespace jobstream::cli
