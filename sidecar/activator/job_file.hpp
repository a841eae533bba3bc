#pragma once

#include <functional>
#include <map>

#include "codec/base/text_decoder.hpp"
#include "jobstream/broker.hpp"

namespace jobstream::activator {

/// The message starts with the line's number.
class BadInput : public std::invalid_argument {
 public:
  BadInput(std::size_t line, const std::string& problem)
      : std::invalid_argument("line " + std::to_string(line) + ": " + problem) {}
};

/// Reads jobs from JSON Lines, or from one JSON array, as the bytes come. A job without a key gets its number in the
/// file, which in clean JSON Lines is its line number.
class JobFileReader {
 public:
  explicit JobFileReader(std::function<void(Offer)> on_job) : on_job_(std::move(on_job)) {}

  /// These throw BadInput.
  void feed(std::string_view bytes);
  void finish();

 private:
  enum class Layout : std::uint8_t { undecided, lines, array, after_array };

  void scan(std::string_view text);
  void scan_array(char next);
  void append(char next);
  void take_item();
  Offer to_offer(Value item);

  std::function<void(Offer)> on_job_;
  codec::TextDecoder decoder_;
  Layout layout_ = Layout::undecided;
  std::size_t line_ = 1;
  std::string item_;
  std::size_t item_line_ = 0;
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  std::map<Key, std::size_t> line_by_key_;
};

}  // namespace jobstream::activator
