#include "sidecar/cli/sidecars.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "bus/zmq/name_watcher.hpp"
#include "codec/msgpack/map_builder.hpp"
#include "sidecar/cli/exit_status.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

std::string answers_to_json(const std::vector<Sidecars::Answer>& answers) {
  codec::Buffer list;
  codec::Writer(list).array(answers.size());
  for (const Sidecars::Answer& answer : answers) {
    codec::MapBuilder entry;
    entry.add("endpoint", answer.endpoint);
    if (!answer.error.empty()) entry.add("error", answer.error);
    if (!answer.same_as.empty()) entry.add("same_as", answer.same_as);
    for (const auto& [name, value] : answer.reply.view().entries()) {
      if (name != "op" && name != "id") entry.add(name, codec::Packed{value.msgpack()});
    }
    list.append(entry.msgpack());
  }
  return codec::MapBuilder().add("sidecars", codec::Packed{list.view()}).to_json();
}

/// Runs `task` on this thread, and on as many more as make `count`, or as the system gives.
void run_on_threads(std::size_t count, const std::function<void()>& task) {
  std::vector<std::future<void>> others;
  try {
    while (others.size() + 1 < count) others.push_back(std::async(std::launch::async, task));
  } catch (const std::system_error&) {
    // Fewer threads only take longer.
  }
  task();
  for (std::future<void>& other : others) other.get();
}

void mark_repeats(std::vector<Sidecars::Answer>& answers) {
  std::map<std::uint64_t, std::string> endpoints_by_instance;
  for (Sidecars::Answer& answer : answers) {
    if (!answer.instance) continue;
    const auto [first, is_new] = endpoints_by_instance.try_emplace(*answer.instance, answer.endpoint);
    if (!is_new) answer.same_as = first->second;
  }
}

}  // namespace

void Sidecars::add_options(CLI::App& command) {
  add_sidecar_options(command, sidecars_);
  add_timeout(command, "How long to wait for a sidecar's answer, as behind a slow port-forward", timeout_)
      ->default_str("1.6s to connect, then 10s");
  add_switch(command, "--json", "Print JSON", json_);
  add_connection_options(command, connection_);
}

std::vector<Sidecars::Answer> Sidecars::find_sidecars() const {
  std::vector<Answer> answers;
  for (const std::string& endpoint : sidecars_.endpoints()) answers.push_back({endpoint});
  for (const std::string& name : sidecars_.discover) {
    const bus::NameAnswer found = bus::look_up_name(bus::Endpoint::parse_name(name));
    if (found.addresses.empty()) answers.push_back({.endpoint = name, .error = found.problem});
    for (const bus::Endpoint& address : found.addresses) {
      const auto is_same = [&](const Answer& answer) {
        return bus::Endpoint::parse(answer.endpoint).to_string() == address.to_string();
      };
      if (std::ranges::none_of(answers, is_same)) answers.push_back({address.to_string()});
    }
  }
  return answers;
}

std::vector<Sidecars::Answer> Sidecars::ask(const Question& question) {
  if (!loop_) loop_.emplace(connection_, timeout_);
  std::vector<Answer> answers = find_sidecars();
  const bool all_fit = answers.size() <= loop_->max_clients();
  std::erase_if(clients_by_endpoint_, [&](const auto& client) {
    return !all_fit || std::ranges::find(answers, client.first, &Answer::endpoint) == answers.end();
  });
  for (const Answer& answer : answers) clients_by_endpoint_.try_emplace(answer.endpoint);
  follow_up(answers, [&](bus::OperatorClient& client, const Answer& /*earlier*/) { return question(client); });
  mark_repeats(answers);
  return answers;
}

void Sidecars::follow_up(std::vector<Answer>& answers, const FollowUp& question) {
  const bool all_fit = answers.size() <= loop_->max_clients();
  std::atomic<std::size_t> next = 0;
  run_on_threads(std::min(answers.size(), loop_->max_clients()), [&] {
    for (std::size_t index = next++; index < answers.size(); index = next++) {
      Answer& answer = answers[index];
      if (!answer.error.empty()) continue;
      std::optional<bus::OperatorClient> brief;
      ask_one(question, all_fit ? clients_by_endpoint_.at(answer.endpoint) : brief, answer);
    }
  });
}

void Sidecars::ask_one(const FollowUp& question, std::optional<bus::OperatorClient>& client, Answer& answer) {
  try {
    if (!client) client.emplace(answer.endpoint, *loop_);
    answer.reply = question(*client, answer);
    answer.answered_at = std::chrono::steady_clock::now();
    answer.instance = client->instance();
  } catch (const bus::TimedOut& error) {
    answer = {.endpoint = answer.endpoint, .error = error.what()};
    if (!timeout_) answer.error += "; a slow link needs --timeout";
  } catch (const Error& error) {
    answer = {.endpoint = answer.endpoint, .error = error.what()};
    // A client that was refused has given up, and the sidecar may yet change its mind.
    if (error.code() != "unreachable") client.reset();
  }
}

int Sidecars::report(const std::vector<Answer>& answers, const Describe& describe) const {
  return report_together(answers, [&] {
    std::string text;
    for (const Answer& answer : answers) {
      if (answer.error.empty()) text += describe(answer) + '\n';
    }
    return text;
  });
}

int Sidecars::report_together(const std::vector<Answer>& answers, const std::function<std::string()>& describe) const {
  const std::string lines = json_ ? answers_to_json(answers) + '\n' : describe();
  if (!lines.empty()) print(std::string_view(lines).substr(0, lines.size() - 1));
  int exit_status = 0;
  for (const Answer& answer : answers) {
    if (answer.error.empty()) continue;
    print_remark(answer.error);
    exit_status = exit_failure;
  }
  return exit_status;
}

}  // namespace jobstream::cli
