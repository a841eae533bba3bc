#include "sidecar/activator/job_file.hpp"

#include <array>
#include <limits>
#include <map>
#include <utility>

#include "codec/base/key_view.hpp"
#include "codec/base/text.hpp"
#include "codec/base/units.hpp"
#include "codec/msgpack/json.hpp"
#include "sidecar/activator/seen_keys.hpp"

namespace jobstream::activator {
namespace {

using codec::LineError;
using Kind = Value::Kind;

constexpr std::size_t max_job_text_bytes = 256 * mebibyte;
constexpr const char* job_too_long = "the job is over 256 MiB";
constexpr const char* array_not_closed = "the input ends inside its JSON array";
constexpr auto job_fields = std::to_array<std::string_view>(
    {"key", "job_type", "tenant", "headers", "variables", "priority", "concurrency_key", "concurrency_limit"});

Key key_of(Value value) {
  if (value.kind() == Kind::string) return value.as<std::string>();
  if (value.kind() == Kind::integer && value.as<double>() >= 0) return value.as<std::uint64_t>();
  throw std::invalid_argument("key must be a string or a whole number that is not negative, not " +
                              value.to_json().substr(0, 80));
}

std::string label_of(std::string_view name, Value value) {
  if (value.kind() != Kind::string) throw std::invalid_argument(std::string(name) + " must be a string");
  codec::require_label(name, value.as<std::string_view>());
  return value.as<std::string>();
}

Variables map_of(std::string_view name, Value value) {
  if (value.kind() != Kind::map) throw std::invalid_argument(std::string(name) + " must be a JSON object");
  return Variables(value);
}

template <std::integral Integer>
Integer integer_of(std::string_view name, Value value, Integer min) {
  constexpr Integer max = std::numeric_limits<Integer>::max();
  if (value.kind() == Kind::integer && value.as<double>() >= min && value.as<double>() <= max)
    return value.as<Integer>();
  throw std::invalid_argument(std::string(name) + " must be a whole number from " + std::to_string(min) + " to " +
                              std::to_string(max) + ", not " + value.to_json().substr(0, 80));
}

Offer to_offer(Value item, std::size_t default_key) {
  if (item.kind() != Kind::map) throw std::invalid_argument("a job must be a JSON object");
  Offer offer{.key = default_key, .job_type = ""};
  bool has_limit = false;
  for (const auto& [name, value] : item.entries()) {
    if (std::ranges::find(job_fields, name) == job_fields.end()) {
      throw std::invalid_argument(
          "unknown field " + codec::excerpt(name) +
          "; a job has key, job_type, tenant, headers, variables, priority, concurrency_key and concurrency_limit");
    }
    if (value.kind() == Kind::nil) continue;
    if (name == "key") offer.key = key_of(value);
    if (name == "job_type") offer.job_type = label_of(name, value);
    if (name == "tenant") offer.tenant = label_of(name, value);
    if (name == "headers") offer.headers = map_of(name, value);
    if (name == "variables") offer.variables = map_of(name, value);
    if (name == "priority") offer.priority = integer_of<std::int32_t>(name, value, INT32_MIN);
    if (name == "concurrency_key") offer.concurrency_key = label_of(name, value);
    if (name == "concurrency_limit") {
      offer.concurrency_limit = integer_of<std::uint32_t>(name, value, 1);
      has_limit = true;
    }
  }
  if (offer.job_type.empty()) throw std::invalid_argument("job_type is missing");
  if (has_limit && offer.concurrency_key.empty())
    throw std::invalid_argument("concurrency_limit needs a concurrency_key");
  return offer;
}

class JobFileReader {
 public:
  using OnJob = std::function<void(Offer, std::size_t line)>;

  JobFileReader(codec::TextReader& text, OnJob on_job) : text_(text), on_job_(std::move(on_job)) {}

  void read() {
    skip_blanks();
    if (text_.peek() == '[') return read_array();
    for (; !text_.at_end(); skip_blanks()) read_line();
  }

 private:
  void read_line() {
    const std::size_t line = text_.line();
    std::string json;
    while (!text_.at_end() && text_.peek() != '\n') {
      if (json.size() == max_job_text_bytes) throw LineError(line, job_too_long);
      json += text_.take();
    }
    codec::Buffer item;
    try {
      item = codec::json_to_msgpack(json);
    } catch (const codec::JsonError& error) {
      const std::string hint = " (a job must be on one line, unless the file is one JSON array)";
      throw LineError(line, error.what() + (error.is_truncated() ? hint : ""));
    }
    add_job(item, line);
  }

  /// Parses one item at a time, so that the array need not fit in memory.
  void read_array() {
    text_.take();
    skip_blanks();
    if (text_.peek() == ']') {
      text_.take();
    } else {
      do {
        read_array_item();
      } while (text_.take() == ',');
    }
    skip_blanks();
    if (!text_.at_end()) throw LineError(text_.line(), "text follows the JSON array");
  }

  /// Stops at the comma or the bracket after the item.
  void read_array_item() {
    skip_blanks();
    const std::size_t line = text_.line();
    if (at_item_end()) throw LineError(line, "not valid JSON: a comma too many");
    codec::Buffer item;
    try {
      item = codec::take_json(text_, max_job_text_bytes);
    } catch (const codec::JsonError& error) {
      throw error.is_truncated() ? LineError(line, array_not_closed) : LineError(text_.line(), error.what());
    } catch (const std::length_error&) {
      throw LineError(line, job_too_long);
    }
    skip_blanks();
    if (text_.at_end()) throw LineError(line, array_not_closed);
    if (!at_item_end()) throw LineError(text_.line(), "not valid JSON: a comma or ] must follow a job");
    add_job(item, line);
  }

  bool at_item_end() { return text_.peek() == ',' || text_.peek() == ']'; }

  void skip_blanks() {
    while (text_.peek() == ' ' || text_.peek() == '\t' || text_.peek() == '\n') text_.take();
  }

  void add_job(const codec::Buffer& item, std::size_t line) {
    try {
      on_job_(to_offer(Value(item.view()), ++job_count_), line);
    } catch (const std::invalid_argument& error) {
      throw LineError(line, error.what());
    }
  }

  codec::TextReader& text_;
  OnJob on_job_;
  std::size_t job_count_ = 0;
};

/// `earlier_line` is 0 if it is not known.
[[noreturn]] void reject_repeat(const Key& key, std::size_t earlier_line) {
  const std::string earlier = earlier_line == 0 ? "an earlier job" : "the job on line " + std::to_string(earlier_line);
  throw std::invalid_argument("the key " + codec::describe_key(key) + " is repeated; " + earlier + " has it too");
}

}  // namespace

void read_job_file(codec::TextReader& text, const std::function<void(Offer)>& on_job) {
  RecentKeys keys;
  JobFileReader(text, [&](Offer offer, std::size_t line) {
    if (const auto earlier_line = keys.add(offer.key, line)) reject_repeat(offer.key, *earlier_line);
    on_job(std::move(offer));
  }).read();
}

void check_job_file(const std::function<codec::TextReader()>& open_text) {
  const auto read_keys = [&](const std::function<void(const Key&, std::size_t line)>& on_key) {
    codec::TextReader text = open_text();
    JobFileReader(text, [&](const Offer& offer, std::size_t line) { on_key(offer.key, line); }).read();
  };
  KeyFingerprints fingerprints;
  read_keys([&](const Key& key, std::size_t /*line*/) { fingerprints.add(key); });
  while (true) {
    const std::set<std::uint64_t> suspects = fingerprints.take_repeated(RecentKeys::window);
    if (suspects.empty()) return;
    std::map<Key, std::size_t> lines;
    read_keys([&](const Key& key, std::size_t line) {
      if (!suspects.contains(KeyFingerprints::of(key))) return;
      if (const auto [earlier, is_new] = lines.try_emplace(key, line); !is_new) reject_repeat(key, earlier->second);
    });
  }
}

}  // namespace jobstream::activator
