#include "sidecar/cli/sidecars.hpp"

#include <future>

#include "codec/base/text.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

std::string to_json(const Sidecars::Answer& answer) {
  std::string json = R"({"endpoint":)" + codec::quote(answer.endpoint);
  if (!answer.error.empty()) json += R"(,"error":)" + codec::quote(answer.error);
  for (const auto& [name, value] : answer.reply.view().entries()) {
    if (name != "op" && name != "id") json += ',' + codec::quote(name) + ':' + value.to_json();
  }
  return json + '}';
}

}  // namespace

void Sidecars::add_flags(std::vector<Flag>& flags) {
  flags.push_back(sidecars_flag(endpoints_));
  flags.push_back(toggle_flag("json", "Print JSON", json_));
  add_connection_flags(flags, connection_);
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
  int exit_code = 0;
  std::string listed;
  for (const Answer& answer : answers) {
    if (!answer.error.empty()) {
      say(answer.error);
      exit_code = exit_failure;
    }
    if (json_) {
      listed += (listed.empty() ? "" : ",") + to_json(answer);
    } else if (answer.error.empty()) {
      print(describe(answer));
    }
  }
  if (json_) print(R"({"sidecars":[)" + listed + "]}");
  return exit_code;
}

}  // namespace jobstream::cli
