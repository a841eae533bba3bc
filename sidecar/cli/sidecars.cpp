#include "sidecar/cli/sidecars.hpp"

#include <algorithm>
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
    for (const auto& [name, value] : answer.reply.view().entries()) {
      if (name != "op" && name != "id") entry.add(name, codec::Packed{value.msgpack()});
    }
    list.append(entry.msgpack());
  }
  return codec::MapBuilder().add("sidecars", codec::Packed{list.view()}).to_json();
}

}  // namespace

void Sidecars::add_options(CLI::App& command) {
  add_sidecar_options(command, sidecars_);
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
  std::vector<Answer> answers = find_sidecars();
  std::erase_if(clients_by_endpoint_, [&](const auto& client) {
    return std::ranges::find(answers, client.first, &Answer::endpoint) == answers.end();
  });
  std::vector<std::pair<Answer&, std::future<Variables>>> replies;
  for (Answer& answer : answers) {
    if (!answer.error.empty()) continue;
    auto& client = clients_by_endpoint_.try_emplace(answer.endpoint, answer.endpoint, connection_).first->second;
    replies.emplace_back(answer, std::async(std::launch::async, question, std::ref(client)));
  }
  for (auto& [answer, reply] : replies) {
    try {
      answer.reply = reply.get();
    } catch (const Error& error) {
      answer.error = error.what();
    }
  }
  return answers;
}

int Sidecars::report(const std::vector<Answer>& answers, const Describe& describe) const {
  int exit_status = 0;
  for (const Answer& answer : answers) {
    if (!answer.error.empty()) {
      print_remark(answer.error);
      exit_status = exit_failure;
    } else if (!json_) {
      print(describe(answer));
    }
  }
  if (json_) print(answers_to_json(answers));
  return exit_status;
}

}  // namespace jobstream::cli
