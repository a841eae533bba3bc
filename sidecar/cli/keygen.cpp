#include <memory>

#include "bus/zmq/keys.hpp"
#include "sidecar/cli/command.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

int keygen(const std::string& prefix) {
  const bus::KeyPair keys = bus::generate_key_pair();
  bus::write_certificates(prefix, keys);
  say("wrote " + prefix + ".key and " + prefix + ".key_secret");
  print(keys.public_key);
  return 0;
}

}  // namespace

Command keygen_command() {
  const auto prefix = std::make_shared<std::string>();
  return {"keygen",
          "Write a key pair, and print its public key",
          R"sh(echo "gateway default $(jobstream keygen gateway)" >> authorized_keys)sh",
          {text_flag("NAME", "", "Writes NAME.key and NAME.key_secret", *prefix).as(Flag::Kind::positional).required()},
          [prefix] { return keygen(*prefix); }};
}

}  // namespace jobstream::cli
