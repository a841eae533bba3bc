#include "sidecar/cli/job_story.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "codec/base/text.hpp"
#include "sidecar/cli/replies.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

std::string why_it_waits(Value job) {
  const auto why = job["why"].as<std::string>();
  const std::string type = job["job_type"].to_json();
  if (why == "no_worker") return "no worker is registered for the type " + type;
  if (why == "no_worker_for_tenant")
    return "no worker of the type " + type + " serves the tenant " + job["tenant"].to_json();
  if (why == "not_subscribed")
    return "the gateways that could run it have not subscribed; check that they reach the push port";
  if (why == "workers_busy") return "every worker that could run it is busy or paused";
  if (why == "held") return "it is held for a gateway that may still be running it to reclaim it";
  if (why == "last_attempt")
    return "it is on its last attempt, and every gateway with a free slot for it already runs another job's last "
           "attempt";
  if (why == "backing_off") return "workers keep giving it back, so it pauses between tries; look at their logs";
  if (why == "pushes_backed_up")
    return "pushes that are not sent yet take up --job-memory, though a slot is free; look for a slow tap or gateway";
  if (why == "paused")
    return "its type is paused; `jobstream status` says by whom, and `jobstream resume` ends the pause";
  if (why == "rate_limited")
    return "its type's rate is limited; `jobstream status` shows the rate, and `jobstream limit` changes it";
  if (why == "concurrency_limit")
    return "its concurrency key is at its limit; it starts when earlier jobs of the key end, or `jobstream cancel` "
           "ends them";
  if (why == "cordoned")
    return "the gateways that could run it are cordoned; start another, or use `jobstream uncordon`";
  return "of a reason that this version of jobstream does not know: " + codec::excerpt(why);
}

std::string who_runs_it(Value job) {
  const auto deadline_ms = job["deadline"].as<std::uint64_t>();
  return fmt::format("is running on worker {} of gateway {}, attempt {}, with a lease until {} ({} from now)",
                     job["worker_id"].to_json(), job["gateway"].to_json(), job["attempt"].to_json(),
                     format_unix_ms(deadline_ms),
                     format_age(Millis(deadline_ms - std::min(deadline_ms, unix_now_ms()))));
}

std::string what_it_does(Value job) {
  const auto state = job["state"].as<std::string>();
  if (state == "active") return who_runs_it(job);
  if (state == "unmatched")
    return who_runs_it(job) + ", but its broker's session ended and it has not been offered again";
  if (state == "kept") return "has finished, and its result is kept until its broker offers it again";
  if (state == "waiting") return "has waited " + format_age_at(job, "waiting_ms") + " because " + why_it_waits(job);
  return "is " + codec::printable(state);
}

/// Sentences about what only some jobs have, and only newer sidecars say.
std::string details_of(Value job) {
  std::string details;
  if (const auto priority = job.find("priority")) details += " Its priority is " + priority->to_json() + '.';
  if (const auto key = job.find("concurrency_key")) details += " Its concurrency key is " + key->to_json() + '.';
  if (job.find("running_ms")) details += " It has run for " + format_age_at(job, "running_ms") + '.';
  if (const auto progress = job.find("progress")) details += " Its latest progress is " + progress->to_json() + '.';
  return details;
}

std::string how_it_ended(Value job) {
  const auto event = job["event"].as<std::string>();
  const auto reason = job.get_or<std::string>("reason", "");
  if (reason == "cancelled") return "was cancelled";
  if (event == "returned") return "was returned to its broker as " + codec::quote(reason);
  if (const auto code = job.find("code")) return codec::printable(event) + " with the code " + code->to_json();
  return codec::printable(event);
}

}  // namespace

std::string name_job(Value job) {
  return fmt::format("job {} of type {} from broker {}", job["key"].to_json(), job["job_type"].to_json(),
                     job["broker"].to_json());
}

std::string describe_job(Value job) { return name_job(job) + ' ' + what_it_does(job) + '.' + details_of(job); }

std::string describe_end(Value job) {
  const auto ended_at_ms = job["ended_at"].as<std::uint64_t>();
  std::string text = fmt::format("{} {} at {} ({} ago)", name_job(job), how_it_ended(job), format_unix_ms(ended_at_ms),
                                 format_age(Millis(std::max(ended_at_ms, unix_now_ms()) - ended_at_ms)));
  if (const auto gateway = job.find("gateway"))
    text += fmt::format(", on gateway {}, attempt {}", gateway->to_json(), job["attempt"].to_json());
  return text +
         fmt::format(". It waited {} and ran {}.", format_age_at(job, "waited_ms"), format_age_at(job, "ran_ms"));
}

std::string describe_absence(std::string_view namespace_name, std::string_view key) {
  return fmt::format("namespace {} has no job {}; it has finished, or its broker has not offered it.", namespace_name,
                     codec::printable(key));
}

}  // namespace jobstream::cli
