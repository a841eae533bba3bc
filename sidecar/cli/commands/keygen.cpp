#include <memory>

#include "bus/zmq/keys.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

int keygen(const std::string& prefix) {
  const bus::KeyPair keys = bus::generate_key_pair();
  bus::write_certificates(prefix, keys);
  print_remark("wrote " + prefix + ".key and " + prefix + ".key_secret");
  print(keys.public_key);
  return 0;
}

}  // namespace

Command add_keygen_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("keygen", "Write a key pair, and print its public key");
  const auto prefix = std::make_shared<std::string>();
  add_text(command, "NAME", "", "Writes NAME.key and NAME.key_secret", *prefix)->required();
  return {command, R"sh(echo "gateway default $(jobstream keygen gateway)" >> authorized_keys)sh",
          [prefix] { return keygen(*prefix); }};
}

}  // namespace jobstream::cli
