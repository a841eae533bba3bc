#include "sidecar/cli/sidecars.hpp"

#include <future>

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
  add_connect_option(command, endpoints_);
  command.add_flag("--json", json_, "Print JSON");
  add_connection_options(command, connection_);
}

std::vector<Sidecars::Answer> Sidecars::ask(const Question& question) {
  while (clients_.size() < endpoints_.size())
    clients_.push_back(std::make_unique<bus::OperatorClient>(endpoints_[clients_.size()], connection_));
  std::vector<std::future<Variables>> replies;
  replies.reserve(clients_.size());
  for (const auto& client : clients_) replies.push_back(std::async(std::launch::async, question, std::ref(*client)));

  std::vector<Answer> answers;
  for (auto& reply : replies) {
    Answer& answer = answers.emplace_back(Answer{endpoints_[answers.size()]});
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
