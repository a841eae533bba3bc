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
    Instant answered_at{};
    /// See OperatorClient.
    std::optional<std::uint64_t> instance{};
    /// An earlier answer's endpoint, if that is known to lead to the same process.
    std::string same_as{};

    /// Whether it adds to a sum over the sidecars.
    [[nodiscard]] bool counts() const { return error.empty() && same_as.empty(); }
  };
  using Question = std::function<Variables(bus::OperatorClient&)>;
  using FollowUp = std::function<Variables(bus::OperatorClient&, const Answer& earlier)>;
  using Describe = std::function<std::string(const Answer&)>;

  /// --connect, --discover, --timeout, --json, --namespace and the keys.
  void add_options(CLI::App& command);

  /// Asks all sidecars at once, so that one which does not answer delays no other, or else as many at once as there are
  /// descriptors for. Names are looked up each time.
  std::vector<Answer> ask(const Question& question);
  /// Replaces each answer that is no error with the answer to a second question.
  void follow_up(std::vector<Answer>& answers, const FollowUp& question);
  /// Prints one line of JSON, or each answer as `describe` puts it. Errors go to stderr. Returns the exit status.
  int report(const std::vector<Answer>& answers, const Describe& describe) const;  // NOLINT(modernize-use-nodiscard)
  /// The same with one text of whole lines for all the answers.
  [[nodiscard]] int report_together(const std::vector<Answer>& answers,
                                    const std::function<std::string()>& describe) const;

  [[nodiscard]] bool wants_json() const { return json_; }
  [[nodiscard]] const std::string& namespace_name() const { return connection_.namespace_name; }

 private:
  /// One answer for each sidecar, still empty, and an error for each name that gives none.
  [[nodiscard]] std::vector<Answer> find_sidecars() const;
  /// Makes the client if there is none.
  void ask_one(const FollowUp& question, std::optional<bus::OperatorClient>& client, Answer& answer);

  SidecarOptions sidecars_;
  Connection connection_;
  bool json_ = false;
  std::optional<Millis> timeout_;
  std::optional<bus::OperatorLoop> loop_;
  /// They are kept for the next question, if all fit at once.
  std::map<std::string, std::optional<bus::OperatorClient>> clients_by_endpoint_;
};

}  // namespace jobstream::cli
