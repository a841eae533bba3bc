// The rules for users' text, and how to print it so that it cannot control a terminal or forge a log line.
#pragma once

#include <string>
#include <string_view>

namespace jobstream::codec {

inline constexpr std::string_view name_rule = "1 to 128 characters of A-Z a-z 0-9 . _ : -";
inline constexpr std::string_view label_rule = "1 to 255 bytes of UTF-8, not blank, without control characters";

bool is_utf8(std::string_view text);
/// A namespace, gateway or broker name.
bool is_name(std::string_view text);
/// A worker ID, job type, tenant or fetched variable's name.
bool is_label(std::string_view text);

/// Throw std::invalid_argument that names `what` and the rule.
void require_name(std::string_view what, std::string_view text);
void require_label(std::string_view what, std::string_view text);

/// Replaces each byte that is not UTF-8 with U+FFFD.
std::string repair_utf8(std::string_view text);
/// The longest start of valid UTF-8 that has `max_bytes` at most, and splits no character.
std::string_view truncate_utf8(std::string_view text, std::size_t max_bytes);
/// Escapes whatever could move a cursor, break a line or reorder text in a terminal or a log.
std::string printable(std::string_view text);
/// A JSON string literal that is also printable.
std::string quote(std::string_view text);
/// The start of `text`, quoted, for an error message.
std::string excerpt(std::string_view text);

}  // namespace jobstream::codec
