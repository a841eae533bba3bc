#include "bus/runtime/tap.hpp"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "bus/zmq/endpoint.hpp"
#include "codec/base/text.hpp"
#include "codec/messages/push.hpp"
#include "codec/msgpack/json.hpp"
#include "codec/msgpack/map_builder.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

constexpr const char* default_push_endpoint = "tcp://127.0.0.1:5571";

struct TapOptions {
  [[nodiscard]] bool wants_events() const { return events || !keys.empty(); }
  [[nodiscard]] bool has_several_sidecars() const { return tap.push_endpoints.size() > 1 || !tap.names.empty(); }
  [[nodiscard]] bool wants_gateway(std::string_view name) const {
    return gateways.empty() || std::ranges::count(gateways, name) > 0;
  }
  [[nodiscard]] bool wants_type(std::string_view name) const {
    return job_types.empty() || std::ranges::count(job_types, name) > 0;
  }

  bus::TapOptions tap{.connection = {.namespace_name = ""}};
  // Empty means all.
  std::vector<std::string> gateways;
  std::vector<std::string> job_types;
  std::vector<std::string> keys;
  bool events = false;
  bool json = false;
  bool no_variables = false;
};

std::vector<std::string> topic_prefixes(const TapOptions& options) {
  const std::string& name = options.tap.connection.namespace_name;
  const std::string space = name.empty() ? "" : name + '/';
  std::vector<std::string> prefixes;
  for (const std::string& key : options.keys) prefixes.push_back(fmt::format("key/{}/{}", key, space));
  if (!prefixes.empty()) return prefixes;
  if (options.events) return {"events/" + space};
  if (space.empty() || options.gateways.empty()) return {"jobs/" + space};
  for (const std::string& gateway : options.gateways) prefixes.push_back(fmt::format("jobs/{}{}/", space, gateway));
  return prefixes;
}

/// Finds the gaps in each topic's `seq`.
class GapFinder {
 public:
  /// Returns how many messages were lost just before this one.
  std::uint64_t count_missed(const bus::TappedMessage& message, std::uint64_t seq) {
    // The end of a topic may be missed too, which would leave it here for good.
    constexpr std::size_t max_topics = 100'000;
    if (last_seqs_.size() >= max_topics) last_seqs_.clear();
    const auto entry = last_seqs_.try_emplace(Topic(message.endpoint, message.topic), seq - 1).first;
    return seq - std::min(std::exchange(entry->second, seq) + 1, seq);
  }
  void forget(const bus::TappedMessage& message) { last_seqs_.erase(Topic(message.endpoint, message.topic)); }

 private:
  /// With its endpoint.
  using Topic = std::pair<std::string, std::string>;

  std::map<Topic, std::uint64_t> last_seqs_;
};

class TapPrinter {
 public:
  explicit TapPrinter(const TapOptions& options) : options_(options) {}

  void print_pushes(const bus::TappedMessage& message) {
    std::vector<std::string> topic = absl::StrSplit(std::string(message.topic), '/');
    topic.resize(3);
    const std::string& space = topic[1];
    const std::string& gateway = topic[2];
    if (!options_.wants_gateway(gateway)) return;
    codec::read_push(message.body, push_);
    const std::string subject = space + '/' + gateway;
    report_gap(message, push_.seq, "to " + subject);
    for (const codec::PushedJob& job : push_.jobs) {
      const codec::PushGroup& group = push_.groups[job.group_index];
      if (!options_.wants_type(group.job_type)) continue;
      const std::string time = format_unix_ms(unix_now_ms());
      codec::MapBuilder fields = start_fields(message, time);
      if (options_.json) fields.add("namespace", space).add("gateway", gateway);
      add_job(fields, group, job);
      print_line(message, time, subject, fields);
    }
    if (push_.ended.empty()) return;
    gaps_.forget(message);
    print_remark(fmt::format("the session of {}{} ended ({})", subject, where(message), push_.ended));
  }

  /// Events are read as plain maps, so that those of a later sidecar are printed whole.
  void print_events(const bus::TappedMessage& message) {
    const Value batch(message.body, "a message of events");
    const auto space = batch["namespace"].as<std::string_view>();
    if (!is_wanted_topic(message.topic, space)) return;
    report_gap(message, batch["seq"].as<std::uint64_t>(), fmt::format("of events in {}", space));
    const auto sidecar = batch["sidecar"].as<std::string_view>();
    for (const Value event : batch["events"].items()) {
      if (options_.wants_type(event.get_or<std::string_view>("job_type", "")) &&
          options_.wants_gateway(event.get_or<std::string_view>("gateway", "")))
        print_event(message, sidecar, space, event);
    }
  }

 private:
  /// A key may contain `/`, so the prefix for the key `a` also brings the topics of the key `a/b`.
  [[nodiscard]] bool is_wanted_topic(std::string_view topic, std::string_view space) const {
    const std::string& wanted_space = options_.tap.connection.namespace_name;
    if (!wanted_space.empty() && space != wanted_space) return false;
    const auto is_its_topic = [&](const std::string& key) { return topic == fmt::format("key/{}/{}/", key, space); };
    return options_.keys.empty() || std::ranges::any_of(options_.keys, is_its_topic);
  }

  void add_job(codec::MapBuilder& fields, const codec::PushGroup& group, const codec::PushedJob& job) const {
    fields.add("job_type", group.job_type).add("key", job.key).add("attempt", job.attempt);
    fields.add("worker_id", job.worker_id).add("tenant", group.tenant).add("broker", group.broker);
    if (options_.json) {
      fields.add("worker_name", group.worker_name).add("lease", job.lease);
      fields.add("lease_ms", group.lease).add("deadline", group.deadline_unix_ms);
    }
    if (job.priority != 0) fields.add("priority", job.priority);
    if (!job.concurrency_key.empty()) fields.add("concurrency_key", job.concurrency_key);
    add_payload(fields, "headers", job.headers);
    if (options_.no_variables) return;
    add_payload(fields, "variables", job.variables);
    if (!job.checkpoint.empty()) add_payload(fields, "checkpoint", job.checkpoint);
  }

  void print_event(const bus::TappedMessage& message, std::string_view sidecar, std::string_view space,
                   Value event) const {
    const std::string time = format_unix_ms(event["time"].as<std::uint64_t>());
    const auto kind = event["event"].as<std::string_view>();
    codec::MapBuilder fields = start_fields(message, time);
    if (options_.json || options_.has_several_sidecars()) fields.add("sidecar", sidecar);
    if (options_.json) fields.add("namespace", space).add("event", kind);
    for (const auto& [name, value] : event.entries()) {
      if (name != "time" && name != "event" && name != "variables") fields.add(name, codec::Packed{value.msgpack()});
    }
    if (const auto variables = event.find("variables"); variables && !options_.no_variables)
      add_payload(fields, "variables", variables->msgpack());
    print_line(message, time, fmt::format("{} {:9}", space, kind), fields);
  }

  /// Adds a user's map after the job's key, and warns if JSON changes it.
  static void add_payload(codec::MapBuilder& fields, std::string_view name, std::string_view msgpack) {
    if (const std::string_view loss = codec::find_json_loss(msgpack); !loss.empty()) {
      const auto key = Value(fields.msgpack()).find("key");
      print_remark(fmt::format("job {}: its {} {} {}", key ? key->to_json() : "?", name,
                               name.ends_with('s') ? "have" : "has", loss));
    }
    fields.add(name, codec::Packed{msgpack});
  }

  [[nodiscard]] codec::MapBuilder start_fields(const bus::TappedMessage& message, std::string_view time) const {
    codec::MapBuilder fields;
    if (options_.json) fields.add("time", time);
    if (options_.json && options_.has_several_sidecars()) fields.add("endpoint", message.endpoint);
    return fields;
  }

  /// With --json, `fields` has everything. Otherwise it has what follows the time, the endpoint and the subject.
  void print_line(const bus::TappedMessage& message, std::string_view time, std::string_view subject,
                  const codec::MapBuilder& fields) const {
    if (options_.json) return print(fields.to_json());
    std::string line =
        codec::printable(options_.has_several_sidecars() ? fmt::format("{} {} {}", time, message.endpoint, subject)
                                                         : fmt::format("{} {}", time, subject));
    for (const auto& [name, value] : Value(fields.msgpack()).entries())
      line += fmt::format(" {}={}", codec::printable(name), value.to_json());
    print(line);
  }

  void report_gap(const bus::TappedMessage& message, std::uint64_t seq, std::string_view about) {
    const std::uint64_t missed = gaps_.count_missed(message, seq);
    if (missed == 0) return;
    print_remark(fmt::format("missed {} messages {}{}; {}", missed, about, where(message),
                             options_.wants_events() ? "no job was affected" : "only this tap lost them"));
  }

  [[nodiscard]] std::string where(const bus::TappedMessage& message) const {
    return options_.has_several_sidecars() ? fmt::format(" at {}", message.endpoint) : "";
  }

  const TapOptions& options_;
  GapFinder gaps_;
  codec::Push push_;
};

int tap(TapOptions options) {
  if (options.tap.push_endpoints.empty() && options.tap.names.empty())
    options.tap.push_endpoints = {default_push_endpoint};
  TapPrinter printer(options);
  options.tap.prefixes = topic_prefixes(options);
  options.tap.connection.on_notice = print_notice;
  options.tap.on_message = [&](const bus::TappedMessage& message) {
    options.wants_events() ? printer.print_events(message) : printer.print_pushes(message);
  };
  bus::tap(options.tap);
}

}  // namespace

Command add_tap_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("tap", "Print the jobs that are pushed, or their events, and take none");
  const auto options = std::make_shared<TapOptions>();
  add_list(command, "--push", "ENDPOINT", "A sidecar's push socket", options->tap.push_endpoints, check_remote_endpoint)
      ->default_str(default_push_endpoint);
  add_list(command, "--discover", "NAME:PORT",
           "The push sockets at every address of a name, instead of the default one", options->tap.names,
           [](const std::string& text) { bus::Endpoint::parse_name(text); });
  add_switch(command, "--events", "Print each job's whole life; a sidecar of release 0.1 has no events",
             options->events);
  add_list(command, "--key", "KEY", "Follow only this job; implies --events", options->keys,
           [](const std::string& text) { static_cast<void>(Key(text)); });
  add_list(command, "--gateway", "NAME", "Only this gateway's jobs", options->gateways, check_name);
  add_list(command, "--type", "TYPE", "Only jobs of this type", options->job_types, check_label);
  add_switch(command, "--json", "Print JSON Lines", options->json);
  add_switch(command, "--no-variables", "Leave out variables, progress and results", options->no_variables);
  add_timeout(command, "How long each attempt to connect may take", options->tap.timeout)->default_str("1.5s, then 5s");
  add_connection_options(command, options->tap.connection);
  command.get_option("--namespace")->default_str("all");
  return {command, "jobstream tap --push 127.0.0.1:5571 --type checksum", [options] { return tap(*options); }};
}

}  // namespace jobstream::cli
