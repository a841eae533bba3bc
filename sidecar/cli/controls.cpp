#include "sidecar/cli/controls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "codec/base/limits.hpp"
#include "codec/base/text.hpp"
#include "sidecar/cli/replies.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

/// One change on its way to several sidecars. look() runs on a thread for each.
class Rollout {
 public:
  Rollout(Sidecars& sidecars, const Control& control) : sidecars_(sidecars), control_(control) {}

  /// Finds out whether a sidecar can take the change, and whether it has heard of the name.
  Variables look(bus::OperatorClient& client) {
    const Variables status = client.status();
    client.require_steering();
    if (knows_name(status.view())) is_name_known_ = true;
    return {};
  }

  /// `done` says what a sidecar's reply means. Returns the exit status.
  int report(const std::vector<Sidecars::Answer>& answers,
             const std::function<std::string(Value control)>& done) const {
    const int exit_status = sidecars_.report(answers, [&](const Sidecars::Answer& answer) {
      if (!answer.same_as.empty()) return answer.endpoint + ": the same sidecar as " + answer.same_as + '.';
      return answer.endpoint + ": " + done(answer.reply["controls"].items().at(0)) + '.';
    });
    const auto reached = std::ranges::count_if(answers, &Sidecars::Answer::counts);
    const auto missed = std::ranges::count_if(answers, [](const auto& answer) { return !answer.error.empty(); });
    for (const Sidecars::Answer& answer : answers) {
      if (answer.counts() && !control_.lifted && answer.reply["brokers"].as<std::size_t>() == 0)
        print_remark("no broker at " + answer.endpoint + " remembers this, so it ends if that sidecar restarts");
    }
    if (reached > 0 && !is_name_known_) {
      print_remark(fmt::format("no sidecar knows the {} {} in namespace {}; check its spelling",
                               is_of_gateway() ? "gateway" : "job type", codec::quote(control_.name),
                               sidecars_.namespace_name()));
    }
    if (reached > 0 && missed > 0)
      print_remark(fmt::format("{} of {} sidecars missed the change; run this again", missed, missed + reached));
    return exit_status;
  }

 private:
  [[nodiscard]] bool is_of_gateway() const { return control_.kind == Control::Kind::cordon; }

  [[nodiscard]] bool knows_name(Value status) const {
    const auto has_name = [&](std::string_view list, std::string_view field) {
      return std::ranges::any_of(items_at(status, list),
                                 [&](Value item) { return item[field].as<std::string_view>() == control_.name; });
    };
    if (control_.lifted && has_name("controls", "name")) return true;
    return is_of_gateway() ? has_name("gateways", "name") : has_name("job_types", "job_type");
  }

  Sidecars& sidecars_;
  const Control& control_;
  std::atomic<bool> is_name_known_ = false;
};

std::string describe_change(const Control& asked, Value control) {
  const std::string name = codec::quote(asked.name);
  if (asked.kind == Control::Kind::cordon)
    return (asked.lifted ? "uncordoned gateway " : "cordoned gateway ") + asked.name;
  if (asked.kind == Control::Kind::rate) return "removed the limit of " + name;
  if (asked.lifted) return "resumed " + name;
  const auto until_ms = control.get_or<std::uint64_t>("until", 0);
  return "paused " + name + " until " + (until_ms == 0 ? "it is resumed" : format_unix_ms(until_ms));
}

}  // namespace

int change_control(Sidecars& sidecars, const codec::ControlChange& change) {
  Rollout rollout(sidecars, change.control);
  const auto answers = sidecars.ask([&](bus::OperatorClient& client) {
    rollout.look(client);
    return client.control(change);
  });
  return rollout.report(answers, [&](Value control) { return describe_change(change.control, control); });
}

int share_rate(Sidecars& sidecars, const std::string& job_type, Rate total) {
  Control control{.kind = Control::Kind::rate, .name = job_type};
  Rollout rollout(sidecars, control);
  auto answers = sidecars.ask([&](bus::OperatorClient& client) { return rollout.look(client); });
  const auto shares = std::max<std::ptrdiff_t>(std::ranges::count_if(answers, &Sidecars::Answer::counts), 1);
  control.per_second = total.per_second / static_cast<double>(shares);
  if (!codec::is_rate(control.per_second)) {
    throw std::invalid_argument(
        fmt::format("--rate: each of the {} sidecars' shares in a second must be {}", shares, codec::rate_rule));
  }
  sidecars.follow_up(answers, [&](bus::OperatorClient& client, const Sidecars::Answer& earlier) {
    return earlier.counts() ? client.control({control}) : Variables();
  });
  std::string done = "limited " + codec::quote(job_type) + " to " + format_rate({control.per_second, total.period});
  if (shares > 1) done += fmt::format(", its share of {} over {} sidecars", format_rate(total), shares);
  return rollout.report(answers, [&](Value /*control*/) { return done; });
}

}  // namespace jobstream::cli
