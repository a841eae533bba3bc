#include "bus/zmq/keys.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <zmq.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/text.hpp"
#include "codec/base/text_file.hpp"

namespace jobstream::bus {
namespace {

constexpr std::size_t key_bytes = 32;
constexpr std::size_t key_characters = 40;
using KeyText = std::array<char, key_characters + 1>;

void write_new_file(const std::string& path, const std::string& text, mode_t mode) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (file.get() < 0 || write(file.get(), text.data(), text.size()) != std::ssize(text)) {
    const int error = errno;
    if (file.get() >= 0) unlink(path.c_str());
    throw std::system_error(error, std::generic_category(), "cannot write " + codec::quote(path));
  }
}

}  // namespace

bool is_key(std::string_view z85) {
  std::array<std::uint8_t, key_bytes> binary{};
  return z85.size() == key_characters && std::ranges::all_of(z85, [](char c) { return c > ' ' && c <= '~'; }) &&
         zmq_z85_decode(binary.data(), std::string(z85).c_str()) != nullptr;
}

std::string key_to_text(std::string_view binary) {
  KeyText text{};
  if (binary.size() == key_bytes)
    zmq_z85_encode(text.data(), reinterpret_cast<const std::uint8_t*>(binary.data()), key_bytes);
  return text.data();
}

KeyPair generate_key_pair() {
  KeyText public_key{};
  KeyText secret_key{};
  if (zmq_curve_keypair(public_key.data(), secret_key.data()) != 0)
    throw std::runtime_error("this libzmq has no CURVE");
  return {public_key.data(), secret_key.data()};
}

KeyPair parse_certificate(std::string_view bytes) {
  KeyPair keys;
  for (const std::string& line : codec::trimmed_lines(bytes)) {
    const bool secret = line.starts_with("secret-key");
    if (!secret && !line.starts_with("public-key")) continue;
    const auto start = line.find_first_not_of(" \t\"'", line.find('=') + 1);
    std::string& key = secret ? keys.secret_key : keys.public_key;
    if (start != std::string::npos) key = line.substr(start, line.find_first_of(" \t\"'", start) - start);
    if (!is_key(key))
      throw std::invalid_argument(std::string(secret ? "secret" : "public") + "-key is not 40 characters of Z85");
  }
  if (keys.public_key.empty())
    throw std::invalid_argument("it has no public-key line; make keys with `jobstream keygen`");
  if (!keys.secret_key.empty()) {
    KeyText derived{};
    zmq_curve_public(derived.data(), keys.secret_key.c_str());
    if (keys.public_key != derived.data()) throw std::invalid_argument("public-key does not belong to secret-key");
  }
  return keys;
}

KeyPair read_certificate(const std::string& path) {
  const std::string bytes = codec::read_small_file(path);
  try {
    return parse_certificate(bytes);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument("the key file " + codec::quote(path) + ": " + error.what());
  }
}

KeyPair read_secret_certificate(const std::string& path) {
  KeyPair keys = read_certificate(path);
  if (keys.secret_key.empty()) {
    throw std::invalid_argument("the key file " + codec::quote(path) + " has no secret-key; use the .key_secret file");
  }
  return keys;
}

void write_certificates(const std::string& prefix, const KeyPair& keys) {
  const std::string body = "metadata\ncurve\n    public-key = \"" + keys.public_key + "\"\n";
  const std::string secret_path = prefix + ".key_secret";
  write_new_file(secret_path,
                 "# A secret ZeroMQ CURVE certificate. Keep it to its owner.\n" + body + "    secret-key = \"" +
                     keys.secret_key + "\"\n",
                 0600);
  try {
    write_new_file(prefix + ".key", "# A public ZeroMQ CURVE certificate.\n" + body, 0644);
  } catch (const std::system_error&) {
    unlink(secret_path.c_str());
    throw;
  }
}

std::uint64_t secure_random() {
  std::uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) throw std::system_error(errno, std::generic_category(), "getentropy");
  return bits;
}

std::string random_id() {
  std::string id;
  for (std::uint64_t bits = secure_random(); id.size() < 12; bits >>= 5U)
    id += "0123456789abcdefghjkmnpqrstvwxyz"[bits & 31U];
  return id;
}

}  // namespace jobstream::bus
