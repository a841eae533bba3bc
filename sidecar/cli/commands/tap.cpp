#include "bus/runtime/tap.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "codec/base/text.hpp"
#include "codec/msgpack/json.hpp"
#include "codec/msgpack/map_builder.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

struct TapOptions {
  bus::TapOptions tap{.push_endpoint = "tcp://127.0.0.1:5571", .connection = {.namespace_name = ""}};
  /// Empty means every type.
  std::vector<std::string> job_types;
  bool json = false;
  bool no_variables = false;
};

void add_job_fields(codec::MapBuilder& fields, const codec::PushGroup& group, const codec::PushedJob& job,
                    const TapOptions& options) {
  fields.add("job_type", group.job_type).add("key", job.key).add("attempt", job.attempt);
  fields.add("worker_id", job.worker_id).add("tenant", group.tenant).add("broker", group.broker);
  if (options.json) {
    fields.add("worker_name", group.worker_name).add("lease", job.lease);
    fields.add("lease_ms", group.lease).add("deadline", group.deadline_unix_ms);
  }
  fields.add("headers", codec::Packed{job.headers});
  if (!options.no_variables) fields.add("variables", codec::Packed{job.variables});
}

std::string describe_push(const bus::TopicParts& topic, const codec::PushGroup& group, const codec::PushedJob& job,
                          const TapOptions& options) {
  const std::string time = format_unix_ms(unix_now_ms());
  codec::MapBuilder fields;
  if (options.json) fields.add("time", time).add("namespace", topic.space).add("gateway", topic.gateway);
  add_job_fields(fields, group, job, options);
  if (options.json) return fields.to_json();

  std::string line = codec::printable(fmt::format("{} {}/{}", time, topic.space, topic.gateway));
  for (const auto& [name, value] : Value(fields.msgpack()).entries())
    line += fmt::format(" {}={}", name, value.to_json());
  return line;
}

void warn_of_json_loss(const codec::PushedJob& job, std::string_view field_name, std::string_view msgpack) {
  if (const std::string_view loss = codec::find_json_loss(msgpack); !loss.empty())
    print_remark(fmt::format("job {}: its {} have {}", codec::describe_key(job.key.to_key()), field_name, loss));
}

int tap(TapOptions options) {
  options.tap.space = options.tap.connection.namespace_name;
  options.tap.connection.on_notice = print_notice;
  options.tap.on_push = [&options](const bus::TopicParts& topic, const codec::Push& push, std::uint64_t missed) {
    if (missed > 0)
      print_remark(
          fmt::format("missed {} messages to {}/{}; only this tap lost them", missed, topic.space, topic.gateway));
    for (const codec::PushedJob& job : push.jobs) {
      const codec::PushGroup& group = push.groups[job.group_index];
      if (!options.job_types.empty() && std::ranges::count(options.job_types, group.job_type) == 0) continue;
      warn_of_json_loss(job, "headers", job.headers);
      if (!options.no_variables) warn_of_json_loss(job, "variables", job.variables);
      print(describe_push(topic, group, job, options));
    }
    if (!push.ended.empty())
      print_remark(fmt::format("the session of {}/{} ended ({})", topic.space, topic.gateway, push.ended));
    return true;
  };
  bus::tap(options.tap);
  return 0;
}

}  // namespace

Command add_tap_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("tap", "Print the jobs that are pushed, without taking any");
  const auto options = std::make_shared<TapOptions>();
  add_text(command, "--push", "ENDPOINT", "The sidecar's push socket", options->tap.push_endpoint,
           check_remote_endpoint);
  add_list(command, "--gateway", "NAME", "Only this gateway's jobs", options->tap.gateways, check_name);
  add_list(command, "--type", "TYPE", "Only jobs of this type", options->job_types, check_label);
  add_switch(command, "--json", "Print JSON Lines", options->json);
  add_switch(command, "--no-variables", "Leave the variables out", options->no_variables);
  add_timeout(command, "How long each attempt to connect may take", options->tap.timeout)->default_str("1.5s, then 5s");
  add_connection_options(command, options->tap.connection);
  command.get_option("--namespace")->default_str("all");
  return {command, "jobstream tap --push 127.0.0.1:5571 --type checksum", [options] { return tap(*options); }};
}

}  // namespace jobstream::cli
