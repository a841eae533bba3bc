#include "bus/zmq/mechanism_probe.hpp"

#include <utility>

namespace jobstream::bus {
namespace {

// The layout of a greeting in ZMTP 3: a signature, the major and minor version, and a name that is padded with zeros.
constexpr std::string_view signature_and_major_version{"\xff\0\0\0\0\0\0\0\0\x7f\x03", 11};
constexpr std::size_t mechanism_offset_bytes = 12;
constexpr std::size_t mechanism_bytes = 20;

}  // namespace

std::optional<MechanismProbe::Mechanism> MechanismProbe::advance(Socket& stream) {
  // The first message is empty, and says that the connection is made.
  for (zmq::message_t routing_id, data; stream.receive(routing_id) && stream.receive(data);) {
    if (!std::exchange(has_asked_, true) && stream.send(routing_id, true) == 0)
      stream.send(signature_and_major_version, false);
    greeting_ += data.to_string_view();
    if (greeting_.size() < mechanism_offset_bytes + mechanism_bytes) continue;
    const std::string_view name = greeting_.c_str() + mechanism_offset_bytes;
    if (name == "NULL") return Mechanism::null;
    return name == "CURVE" ? Mechanism::curve : Mechanism::other;
  }
  return std::nullopt;
}

}  // namespace jobstream::bus
