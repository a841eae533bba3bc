// What the operator commands share: asking several sidecars at once, and printing their answers.
#pragma once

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

  /// --connect, --json, --namespace and the keys.
  void add_options(CLI::App& command);

  /// Asks all sidecars at once, so that one which does not answer delays no other.
  std::vector<Answer> ask(const Question& question);
  /// Prints one line of JSON, or each answer as `describe` puts it. Errors go to stderr. Returns the exit status.
  int report(const std::vector<Answer>& answers, const Describe& describe) const;  // NOLINT(modernize-use-nodiscard)

  [[nodiscard]] bool wants_json() const { return json_; }
  [[nodiscard]] const std::string& namespace_name() const { return connection_.namespace_name; }

 private:
  std::vector<std::string> endpoints_;
  Connection connection_;
  bool json_ = false;
  std::vector<std::unique_ptr<bus::OperatorClient>> clients_;
};

}  // namespace jobstream::cli
