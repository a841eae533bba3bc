// CURVE keys, as Z85 text, and ZeroMQ's certificate files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace jobstream::bus {

/// Who is at the other end of a connection: one of these two, or a public key.
inline constexpr std::string_view local_principal = "local";
inline constexpr std::string_view remote_principal = "remote";

struct KeyPair {
  std::string public_key;
  /// Empty in a public certificate.
  std::string secret_key;
};

bool is_key(std::string_view z85);
/// The Z85 form of a key's 32 bytes.
std::string key_to_text(std::string_view binary);
KeyPair generate_key_pair();

/// These throw std::invalid_argument, and never quote a secret.
KeyPair parse_certificate(std::string_view bytes);
KeyPair read_certificate(const std::string& path);
KeyPair read_secret_certificate(const std::string& path);

/// Writes `prefix.key` and, with mode 0600, `prefix.key_secret`. It overwrites neither.
void write_certificates(const std::string& prefix, const KeyPair& keys);

/// Random bits from the operating system, so they cannot be guessed.
std::uint64_t secure_random();
/// Twelve random letters and digits.
std::string random_id();

}  // namespace jobstream::bus
