#include "jobstream/key.hpp"

#include "codec/base/key_view.hpp"
#include "codec/base/limits.hpp"
#include "codec/base/text.hpp"

namespace jobstream {

Key::Key(std::string text) : text_(std::move(text)) {
  if (text_.empty() || text_.size() > codec::max_label_bytes || !codec::is_utf8(text_)) {
    throw std::invalid_argument("key must be 1 to 255 bytes of UTF-8, not " + codec::excerpt(text_));
  }
}

std::string codec::describe_key(const Key& key) { return key.is_text() ? quote(key.text()) : key.to_string(); }

}  // namespace jobstream
