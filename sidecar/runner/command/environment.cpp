#include "sidecar/runner/command/environment.hpp"

#include <absl/strings/ascii.h>

#include <array>

#include "codec/base/text.hpp"
#include "codec/base/units.hpp"
#include "sidecar/runner/command/process.hpp"

namespace jobstream::runner {
namespace {

constexpr std::size_t max_value_bytes = 100 * kibibyte;  // Linux refuses to start a program at 128 KiB
constexpr std::array job_prefixes{
    "JOBSTREAM_KEY=",         "JOBSTREAM_ATTEMPT=", "JOBSTREAM_JOB_TYPE=", "JOBSTREAM_TENANT=",
    "JOBSTREAM_BROKER=",      "JOBSTREAM_HEADER",   "JOBSTREAM_PRIORITY=", "JOBSTREAM_CHECKPOINT=",
    "JOBSTREAM_PROGRESS_FD=", "TRACEPARENT=",       "TRACESTATE="};
/// The W3C's trace context, under the names by which OpenTelemetry reads it from an environment.
constexpr std::array<std::string_view, 2> trace_names{"TRACEPARENT", "TRACESTATE"};

std::string in_upper_case(std::string_view text) { return absl::AsciiStrToUpper(std::string(text)); }

std::string variable_name_of(std::string_view header) {
  std::string name = "JOBSTREAM_HEADER_";
  for (const char c : header) name += absl::ascii_isalnum(static_cast<unsigned char>(c)) ? c : '_';
  return absl::AsciiStrToUpper(name);
}

std::optional<std::string_view> find_trace_header(Value headers, std::string_view wanted) {
  for (const auto& [name, value] : headers.entries()) {
    if (in_upper_case(name) != wanted || value.kind() != Value::Kind::string) continue;
    if (const auto text = value.as<std::string_view>(); text.find('\0') == std::string_view::npos) return text;
  }
  return std::nullopt;
}

Variables without_trace_context(Value headers) {
  Variables rest;
  for (const auto& [name, value] : headers.entries()) {
    if (std::ranges::count(trace_names, in_upper_case(name)) == 0) rest.set(name, value);
  }
  return rest;
}

}  // namespace

std::vector<std::string> common_environment(int progress_fd) {
  std::vector<std::string> entries = current_environment();
  std::erase_if(entries, [](const std::string& entry) {
    return std::ranges::any_of(job_prefixes, [&](const char* prefix) { return entry.starts_with(prefix); });
  });
  entries.push_back("JOBSTREAM_PROGRESS_FD=" + std::to_string(progress_fd));
  return entries;
}

std::vector<std::string> environment_for(const Job& job, std::vector<std::string> entries) {
  const auto add = [&entries](const std::string& name, std::string_view value) {
    if (value.size() > max_value_bytes)
      throw std::length_error(name + " would be over 100 KiB; put large data in variables");
    entries.push_back(name + '=' +
                      (value.find('\0') == std::string_view::npos ? std::string(value) : codec::printable(value)));
  };
  add("JOBSTREAM_KEY", job.key().to_string());
  add("JOBSTREAM_ATTEMPT", std::to_string(job.attempt()));
  add("JOBSTREAM_JOB_TYPE", job.job_type());
  add("JOBSTREAM_TENANT", job.tenant());
  add("JOBSTREAM_BROKER", job.broker());
  add("JOBSTREAM_PRIORITY", std::to_string(job.priority()));
  if (!job.checkpoint().entries().empty()) add("JOBSTREAM_CHECKPOINT", job.checkpoint().to_json());

  // A job is worth more than its trace.
  const bool fit = job.headers().to_json().size() <= max_value_bytes;
  const Variables fewer_headers = fit ? Variables() : without_trace_context(job.headers());
  const Value headers = fit ? job.headers() : fewer_headers.view();
  for (const std::string_view name : trace_names) {
    if (const auto text = find_trace_header(headers, name)) add(std::string(name), *text);
  }
  add("JOBSTREAM_HEADERS", headers.to_json());
  for (const auto& [name, value] : headers.entries())
    add(variable_name_of(name), value.kind() == Value::Kind::string ? value.as<std::string>() : value.to_json());
  return entries;
}

}  // namespace jobstream::runner
