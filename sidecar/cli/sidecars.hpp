// What the operator commands share: asking several sidecars at once, and printing their answers.
#pragma once

#include <map>

#include "bus/runtime/operator_client.hpp"
#include "sidecar/cli/options.hpp"

namespace jobstream::cli {

class Sidecars {
 public:
  struct Answer {
    std::string endpoint;
    /// The reply's fields, unless there is an error.
    Variables reply{};
    std::string error{};
  };
  using Question = std::function<Variables(bus::OperatorClient&)>;
  using Describe = std::function<std::string(const Answer&)>;

  /// --connect, --discover, --timeout, --json, --namespace and the keys.
  void add_options(CLI::App& command);

  /// Asks all sidecars at once, so that one which does not answer delays no other, or else as many at once as there are
  /// descriptors for. Names are looked up each time.
  std::vector<Answer> ask(const Question& question);
  /// Prints one line of JSON, or each answer as `describe` puts it. Errors go to stderr. Returns the exit status.
  int report(const std::vector<Answer>& answers, const Describe& describe) const;  // NOLINT(modernize-use-nodiscard)

  [[nodiscard]] bool wants_json() const { return json_; }
  [[nodiscard]] const std::string& namespace_name() const { return connection_.namespace_name; }

 private:
  /// One answer for each sidecar, still empty, and an error for each name that gives none.
  [[nodiscard]] std::vector<Answer> find_sidecars() const;
  /// Makes the client if there is none.
  void ask_one(const Question& question, std::optional<bus::OperatorClient>& client, Answer& answer);

  SidecarOptions sidecars_;
  Connection connection_;
  bool json_ = false;
  std::optional<Millis> timeout_;
  std::optional<bus::OperatorLoop> loop_;
  /// They are kept for the next question, if all fit at once.
  std::map<std::string, std::optional<bus::OperatorClient>> clients_by_endpoint_;
};

}  // namespace jobstream::cli
