#include "sidecar/runner/environment.hpp"

#include <absl/strings/ascii.h>

#include <array>

#include "codec/base/text.hpp"
#include "codec/base/units.hpp"
#include "sidecar/runner/process.hpp"

namespace jobstream::runner {
namespace {

constexpr std::size_t max_value_bytes = 100 * kibibyte;  // Linux refuses to start a program at 128 KiB
constexpr std::array job_prefixes{"JOBSTREAM_KEY=",    "JOBSTREAM_ATTEMPT=", "JOBSTREAM_JOB_TYPE=",
                                  "JOBSTREAM_TENANT=", "JOBSTREAM_BROKER=",  "JOBSTREAM_HEADER"};

std::string variable_name_of(std::string_view header) {
  std::string name = "JOBSTREAM_HEADER_";
  for (const char c : header) name += absl::ascii_isalnum(static_cast<unsigned char>(c)) ? c : '_';
  return absl::AsciiStrToUpper(name);
}

}  // namespace

std::vector<std::string> inheritable_environment() {
  std::vector<std::string> entries = current_environment();
  std::erase_if(entries, [](const std::string& entry) {
    return std::ranges::any_of(job_prefixes, [&](const char* prefix) { return entry.starts_with(prefix); });
  });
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
  add("JOBSTREAM_HEADERS", job.headers().to_json());
  for (const auto& [name, value] : job.headers().entries())
    add(variable_name_of(name), value.kind() == Value::Kind::string ? value.as<std::string>() : value.to_json());
  return entries;
}

}  // namespace jobstream::runner
