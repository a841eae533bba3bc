#include "sidecar/runner/http/job_headers.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <utf8.h>

#include <algorithm>
#include <array>

#include "codec/base/units.hpp"

namespace jobstream::runner {
namespace {

/// Far more than most servers take, and far less than libcurl refuses to send.
constexpr std::size_t max_job_header_bytes = 256 * kibibyte;
constexpr std::array trace_context{"traceparent", "tracestate"};

bool is_printable(char c) { return absl::ascii_isprint(static_cast<unsigned char>(c)); }

void append_percent_encoded(std::string& text, char c) {
  absl::StrAppendFormat(&text, "%%%02X", static_cast<unsigned char>(c));
}

std::string encode_value(std::string_view text) {
  std::string value;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char c = text[index];
    // A server trims these.
    const bool is_outer_space = c == ' ' && (index == 0 || index + 1 == text.size());
    is_printable(c) && c != '%' && !is_outer_space ? value.push_back(c) : append_percent_encoded(value, c);
  }
  return value;
}

std::string encode_name(std::string_view text) {
  std::string name = "Jobstream-Header-";
  for (const char c : text) {
    const bool is_plain = absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '-' || c == '_' || c == '.';
    is_plain ? name.push_back(c) : append_percent_encoded(name, c);
  }
  return name;
}

std::string to_ascii_json(Value value) {
  std::string json = value.to_json();
  if (std::ranges::all_of(json, is_printable)) return json;
  std::u16string units;
  utf8::utf8to16(json.begin(), json.end(), std::back_inserter(units));
  json.clear();
  for (const unsigned unit : units)
    json += unit < 0x7f ? std::string(1, static_cast<char>(unit)) : absl::StrFormat("\\u%04x", unit);
  return json;
}

/// Tracers read these as they are, so one that would need encoding is left out.
void add_trace_header(const char* wanted, Value job_headers, HeaderList& headers) {
  for (const auto& [name, value] : job_headers.entries()) {
    if (!absl::EqualsIgnoreCase(std::string(name), wanted) || value.kind() != Value::Kind::string) continue;
    const auto text = value.as<std::string_view>();
    if (std::ranges::all_of(text, is_printable)) return headers.add(wanted, text);
  }
}

}  // namespace

void add_job_headers(const Job& job, HeaderList& headers) {
  const std::size_t limit_bytes = headers.size_bytes() + max_job_header_bytes;
  const auto require_room = [&](std::size_t more_bytes) {
    if (headers.size_bytes() + more_bytes > limit_bytes)
      throw std::length_error("its HTTP headers would be over 256 KiB; put large data in variables");
  };
  require_room(job.headers().msgpack().size());
  headers.add("Jobstream-Key", encode_value(job.key().to_string()));
  headers.add("Jobstream-Attempt", std::to_string(job.attempt()));
  headers.add("Jobstream-Job-Type", encode_value(job.job_type()));
  headers.add("Jobstream-Tenant", encode_value(job.tenant()));
  headers.add("Jobstream-Broker", encode_value(job.broker()));
  headers.add("Jobstream-Priority", std::to_string(job.priority()));
  if (!job.checkpoint().entries().empty()) headers.add("Jobstream-Checkpoint", to_ascii_json(job.checkpoint()));

  const auto entries = job.headers().entries();
  if (entries.empty()) return headers.add("Jobstream-Headers", "{}");
  headers.add("Jobstream-Headers", to_ascii_json(job.headers()));
  for (const char* name : trace_context) add_trace_header(name, job.headers(), headers);
  for (const auto& [name, value] : entries) {
    const bool is_text = value.kind() == Value::Kind::string;
    headers.add(encode_name(name), encode_value(is_text ? value.as<std::string>() : value.to_json()));
  }
  require_room(0);
}

bool is_job_header(std::string_view name) {
  const std::string lower_case = absl::AsciiStrToLower(std::string(name));
  return lower_case.starts_with("jobstream-") || std::ranges::count(trace_context, lower_case) > 0;
}

}  // namespace jobstream::runner
