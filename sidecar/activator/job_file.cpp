#include "sidecar/activator/job_file.hpp"

#include <algorithm>
#include <utility>

#include "codec/base/text.hpp"
#include "codec/messages/protocol.hpp"
#include "codec/msgpack/json.hpp"

namespace jobstream::activator {
namespace {

using Kind = Value::Kind;

constexpr std::size_t max_item_bytes = 256 * mebibyte;

bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\n'; }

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

}  // namespace

void JobFileReader::feed(std::string_view bytes) {
  std::string text;
  try {
    bytes.empty() ? decoder_.finish(text) : decoder_.feed(bytes, text);
  } catch (const std::invalid_argument& error) {
    throw BadInput(line_, error.what());
  }
  scan(text);
}

void JobFileReader::finish() {
  feed({});
  if (layout_ == Layout::array)
    throw BadInput(item_.empty() ? line_ : item_line_, "the input ends inside its JSON array");
  if (!item_.empty()) take_item();
}

void JobFileReader::scan(std::string_view text) {
  for (const char next : text) {
    if (layout_ == Layout::array) {
      scan_array(next);
    } else if (layout_ == Layout::lines && next == '\n') {
      if (!item_.empty()) take_item();
    } else if (layout_ == Layout::after_array && !is_blank(next)) {
      throw BadInput(line_, "text follows the JSON array");
    } else if (layout_ == Layout::undecided && next == '[') {
      layout_ = Layout::array;
    } else {
      if (layout_ == Layout::undecided && !is_blank(next)) layout_ = Layout::lines;
      append(next);
    }
    if (next == '\n') ++line_;
  }
}

/// Finds only where each item ends. Whether it is JSON is for the real parser to say.
void JobFileReader::scan_array(char next) {
  if (in_string_) {
    in_string_ = std::exchange(escaped_, !escaped_ && next == '\\') || next != '"';
  } else if (depth_ == 0 && (next == ',' || next == ']')) {
    if (item_.empty() && (next == ',' || !line_by_key_.empty()))
      throw BadInput(line_, "not valid JSON: a comma too many");
    if (!item_.empty()) take_item();
    if (next == ']') layout_ = Layout::after_array;
    return;
  } else {
    in_string_ = next == '"';
    if (next == '{' || next == '[') ++depth_;
    if ((next == '}' || next == ']') && depth_ > 0) --depth_;
  }
  append(next);
}

void JobFileReader::append(char next) {
  if (item_.empty() && is_blank(next)) return;
  if (item_.empty()) item_line_ = line_;
  if (item_.size() == max_item_bytes) throw BadInput(item_line_, "the job is over 256 MiB");
  item_ += next;
}

void JobFileReader::take_item() {
  Offer offer;
  try {
    offer = to_offer(Value(codec::json_to_msgpack(item_).view()));
  } catch (const codec::JsonError& error) {
    const auto lines_before = std::ranges::count(std::string_view(item_).substr(0, error.offset()), '\n');
    const bool cut_short = layout_ == Layout::lines && error.offset() >= item_.size();
    throw BadInput(
        item_line_ + static_cast<std::size_t>(lines_before),
        error.what() + std::string(cut_short ? " (a job must be on one line, unless the file is one JSON array)" : ""));
  } catch (const std::exception& error) {
    throw BadInput(item_line_, error.what());
  }
  item_.clear();
  on_job_(std::move(offer));
}

Offer JobFileReader::to_offer(Value item) {
  if (item.kind() != Kind::map) throw std::invalid_argument("a job must be a JSON object");
  Offer offer{.key = line_by_key_.size() + 1, .job_type = ""};
  for (const auto& [name, value] : item.entries()) {
    if (name != "key" && name != "job_type" && name != "tenant" && name != "headers" && name != "variables") {
      throw std::invalid_argument("unknown field " + codec::excerpt(name) +
                                  "; a job has key, job_type, tenant, headers and variables");
    }
    if (value.kind() == Kind::nil) continue;
    if (name == "key") offer.key = key_of(value);
    if (name == "job_type") offer.job_type = label_of(name, value);
    if (name == "tenant") offer.tenant = label_of(name, value);
    if (name == "headers") offer.headers = map_of(name, value);
    if (name == "variables") offer.variables = map_of(name, value);
  }
  if (offer.job_type.empty()) throw std::invalid_argument("job_type is missing");
  if (const auto [earlier, is_new] = line_by_key_.try_emplace(offer.key, item_line_); !is_new) {
    throw std::invalid_argument("the key " +
                                (offer.key.is_text() ? codec::quote(offer.key.text()) : offer.key.to_string()) +
                                " is repeated; the job on line " + std::to_string(earlier->second) + " has it too");
  }
  return offer;
}

}  // namespace jobstream::activator
