#pragma once

#include <curl/curl.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace jobstream::runner {

/// A request's headers as libcurl takes them. curl_slist_append() would allocate twice for each, and walk the list.
class HeaderList {
 public:
  HeaderList() { text_.reserve(usual_bytes); }

  /// Neither may have a control character.
  void add(std::string_view name, std::string_view value) {
    // To libcurl, `Name:` means that the header is left out, and `Name;` that it is empty.
    text_.append(name).append(value.empty() ? ";" : ": ").append(value) += '\0';
  }
  void add(const HeaderList& others) { text_ += others.text_; }
  /// Keeps libcurl from adding a header of its own.
  void suppress(std::string_view name) { text_.append(name).append(":") += '\0'; }
  void clear() { text_.clear(); }

  [[nodiscard]] std::size_t size_bytes() const { return text_.size(); }

  /// The list lasts until the next change.
  curl_slist* link() {
    nodes_.clear();
    nodes_.reserve(static_cast<std::size_t>(std::ranges::count(text_, '\0')));
    for (std::size_t start = 0; start < text_.size(); start = text_.find('\0', start) + 1)
      nodes_.push_back({&text_[start], nullptr});
    for (std::size_t index = 1; index < nodes_.size(); ++index) nodes_[index - 1].next = &nodes_[index];
    return nodes_.empty() ? nullptr : nodes_.data();
  }

 private:
  static constexpr std::size_t usual_bytes = 512;

  /// Each header ends in a NUL.
  std::string text_;
  std::vector<curl_slist> nodes_;
};

}  // namespace jobstream::runner
