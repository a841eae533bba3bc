#include "bus/runtime/tap.hpp"

#include <fmt/format.h>

#include "codec/base/text.hpp"
#include "jobstream/value.hpp"
#include "sidecar/cli/command.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

using codec::quote;

struct TapOptions {
  bus::TapOptions tap{.push_endpoint = "tcp://127.0.0.1:5571", .connection = {.namespace_name = ""}};
  std::string job_type;
  bool json = false;
  bool no_variables = false;
};

/// Each value is JSON already.
using Fields = std::vector<std::pair<std::string_view, std::string>>;

Fields fields_of(const codec::PushGroup& group, const codec::PushedJob& job, const TapOptions& options) {
  Fields fields{{"job_type", quote(group.job_type)},
                {"key", job.key.text.empty() ? std::to_string(job.key.number) : quote(job.key.text)},
                {"attempt", std::to_string(job.attempt)},
                {"worker_id", quote(job.worker_id)},
                {"tenant", quote(group.tenant)},
                {"broker", quote(group.broker)}};
  if (options.json) {
    fields.insert(fields.end(), {{"worker_name", quote(group.worker_name)},
                                 {"lease", std::to_string(job.lease)},
                                 {"lease_ms", std::to_string(group.lease.count())},
                                 {"deadline", std::to_string(group.deadline_unix_ms)}});
  }
  fields.emplace_back("headers", Value(job.headers).to_json());
  if (!options.no_variables) fields.emplace_back("variables", Value(job.variables).to_json());
  return fields;
}

std::string line_of(const bus::TopicParts& topic, const Fields& fields, bool json) {
  const std::string time = format_unix_ms(unix_now_ms());
  std::string line =
      json ? fmt::format(R"({{"time":"{}","namespace":{},"gateway":{})", time, quote(topic.space), quote(topic.gateway))
           : codec::printable(fmt::format("{} {}/{}", time, topic.space, topic.gateway));
  for (const auto& [name, value] : fields)
    line += json ? fmt::format(R"(,"{}":{})", name, value) : fmt::format(" {}={}", name, value);
  return json ? line + '}' : line;
}

int tap(TapOptions options) {
  options.tap.space = options.tap.connection.namespace_name;
  options.tap.connection.on_notice = say_notice;
  options.tap.on_push = [&options](const bus::TopicParts& topic, const codec::Push& push, std::uint64_t missed) {
    if (missed > 0)
      say(fmt::format("missed {} messages to {}/{}; only this tap lost them", missed, topic.space, topic.gateway));
    for (const codec::PushedJob& job : push.jobs) {
      const codec::PushGroup& group = push.groups[job.group_index];
      if (options.job_type.empty() || group.job_type == options.job_type)
        print(line_of(topic, fields_of(group, job, options), options.json));
    }
    if (!push.ended.empty())
      say(fmt::format("the session of {}/{} ended ({})", topic.space, topic.gateway, push.ended));
    return true;
  };
  bus::tap(options.tap);
  return 0;
}

}  // namespace

Command tap_command() {
  const auto options = std::make_shared<TapOptions>();
  std::vector<Flag> flags{
      text_flag("push", "ENDPOINT", "The sidecar's push socket", options->tap.push_endpoint, check_remote_endpoint),
      text_flag("gateway", "NAME", "Only this gateway's jobs", options->tap.gateway, check_name),
      text_flag("type", "TYPE", "Only jobs of this type", options->job_type, check_label),
      toggle_flag("json", "Print JSON Lines", options->json),
      toggle_flag("no-variables", "Leave the variables out", options->no_variables)};
  const std::size_t namespace_flag = flags.size();
  add_connection_flags(flags, options->tap.connection);
  flags[namespace_flag].default_text = "all";
  return {"tap", "Print the jobs that are pushed, without taking any",
          "jobstream tap --push 127.0.0.1:5571 --type checksum", std::move(flags), [options] { return tap(*options); }};
}

}  // namespace jobstream::cli
