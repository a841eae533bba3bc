#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/job_search.hpp"
#include "sidecar/cli/job_story.hpp"
#include "sidecar/cli/sidecars.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

struct CancelOptions {
  Sidecars sidecars;
  std::string key;
  /// Empty means any.
  std::string broker;
  std::optional<bool> is_key_text;

  [[nodiscard]] std::vector<Key> keys() const {
    std::vector<Key> keys = keys_spelt(key);
    if (is_key_text) std::erase_if(keys, [this](const Key& each) { return each.is_text() != *is_key_text; });
    if (keys.empty()) throw std::invalid_argument("--key-type: " + codec::excerpt(key) + " is not a number");
    return keys;
  }

  /// The items of a list in a reply to `find_job` that the user may mean.
  [[nodiscard]] std::vector<Value> matches(const Variables& reply, std::string_view list) const {
    std::vector<Value> jobs = items_at(reply.view(), list);
    std::erase_if(jobs, [this](Value job) { return !broker.empty() && job["broker"].as<std::string>() != broker; });
    return jobs;
  }

  [[nodiscard]] std::vector<Value> open_matches(const Variables& reply) const {
    std::vector<Value> jobs = matches(reply, "jobs");
    std::erase_if(jobs, [](Value job) { return job["state"].as<std::string>() == "kept"; });
    return jobs;
  }
};

Key key_of(Value job) {
  const Value key = job["key"];
  return key.kind() == Value::Kind::string ? Key(key.as<std::string>()) : Key(key.as<std::uint64_t>());
}

bool was_cancelled(const Sidecars::Answer& answer) { return answer.reply.view().get_or("cancelled", false); }

/// A name at several sidecars is one broker that is moving, unless several of them have its session without a term.
bool is_name_of_several(const std::string& broker, Sidecars& sidecars, std::vector<Sidecars::Answer> answers) {
  sidecars.follow_up(answers, [](bus::OperatorClient& client, const auto& /*earlier*/) { return client.status(); });
  const auto has_own_broker = [&](const Sidecars::Answer& answer) {
    return std::ranges::any_of(items_at(answer.reply.view(), "brokers"), [&](Value each) {
      return each["name"].as<std::string>() == broker && !each.find("term");
    });
  };
  return std::ranges::count_if(answers, has_own_broker) > 1;
}

/// The flag that would tell the matching jobs apart, or empty if they are one job or none.
std::string flag_to_choose_with(CancelOptions& options, std::vector<Sidecars::Answer> answers) {
  std::erase_if(answers, [&](const auto& each) { return !each.counts() || options.open_matches(each.reply).empty(); });
  std::set<std::string> brokers;
  std::set<Key> keys;
  for (const Sidecars::Answer& answer : answers) {
    for (const Value job : options.open_matches(answer.reply)) {
      brokers.insert(job["broker"].as<std::string>());
      keys.insert(key_of(job));
    }
  }
  if (brokers.size() > 1) return "--broker NAME";
  if (keys.size() > 1) return "--key-type number or --key-type string";
  if (answers.size() > 1 && is_name_of_several(*brokers.begin(), options.sidecars, answers))
    return "a single --connect, since each sidecar has a broker of that name";
  return "";
}

std::string describe_cancel(const CancelOptions& options, const Sidecars::Answer& answer) {
  if (was_cancelled(answer))
    return answer.endpoint + ": cancelled " + name_job(options.open_matches(answer.reply)[0]) + '.';
  if (!answer.same_as.empty()) return answer.endpoint + ": the same sidecar as " + answer.same_as + '.';
  std::vector<std::string> lines;
  for (const Value job : options.matches(answer.reply, "jobs")) lines.push_back(describe_job(job));
  if (lines.empty()) {
    for (const Value job : options.matches(answer.reply, "recent"))
      lines.push_back("it has already ended: " + describe_end(job));
  }
  if (lines.empty()) {
    const std::string whose = options.broker.empty() ? "" : " from broker " + options.broker;
    lines.push_back(describe_absence(options.sidecars.namespace_name(), options.key + whose));
  }
  return answer.endpoint + ": " + absl::StrJoin(lines, '\n' + answer.endpoint + ": ");
}

int cancel(CancelOptions& options) {
  const std::vector<Key> keys = options.keys();
  const auto look = [&](bus::OperatorClient& client) { return find_jobs(client, keys).set("cancelled", false); };
  std::vector<Sidecars::Answer> answers = options.sidecars.ask(look);
  const std::string flag = flag_to_choose_with(options, answers);
  if (flag.empty()) {
    options.sidecars.follow_up(answers, [&](bus::OperatorClient& client, const Sidecars::Answer& earlier) {
      const std::vector<Value> jobs = options.open_matches(earlier.reply);
      if (jobs.empty() || !earlier.counts()) return earlier.reply;
      client.require_steering();
      const Variables reply = client.cancel_job(jobs[0]["broker"].as<std::string>(), key_of(jobs[0]));
      // If it has ended in the meantime, a second look says how.
      return reply["cancelled"].as<bool>() ? Variables(earlier.reply).set("cancelled", true) : look(client);
    });
  }
  const int exit_status = options.sidecars.report(
      answers, [&](const Sidecars::Answer& answer) { return describe_cancel(options, answer); });
  if (std::ranges::any_of(answers, was_cancelled)) return exit_status;
  if (!flag.empty()) print_remark("nothing was cancelled, because several jobs have that key; choose one with " + flag);
  return exit_failure;
}

}  // namespace

Command add_cancel_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("cancel", "End a waiting or running job, and tell its broker");
  const auto options = std::make_shared<CancelOptions>();
  add_text(command, "KEY", "", "The job's key", options->key, check_key)->required();
  add_text(command, "--broker", "NAME", "Only this broker's job, if several use the key", options->broker, check_name);
  const std::vector<std::string> key_types{"number", "string"};
  add_choice(command, "--key-type", "What a key of digits is, if a broker uses both", key_types,
             [key_types, &is_text = options->is_key_text](const std::string& value) {
               is_text = key_types[find_choice(value, key_types)] == "string";
             });
  options->sidecars.add_options(command);
  return {command, "jobstream cancel order-4711 --connect 127.0.0.1:5570", [options] { return cancel(*options); }};
}

}  // namespace jobstream::cli
