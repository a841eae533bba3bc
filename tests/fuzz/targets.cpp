#include "tests/fuzz/targets.hpp"

#include "bus/zmq/endpoint.hpp"
#include "bus/zmq/keys.hpp"
#include "codec/messages/push.hpp"
#include "codec/msgpack/json.hpp"
#include "sidecar/activator/job_file.hpp"
#include "sidecar/cli/settings.hpp"
#include "sidecar/cli/units.hpp"
#include "sidecar/server/service.hpp"
#include "tests/sidecar/setting_names.hpp"
#include "tests/sim/audit.hpp"

namespace jobstream::fuzz {
namespace {

/// Whether `parse` takes its input. Any other exception than the parser's own is a fault.
template <class Rejection = std::invalid_argument, class Parse>
bool accepts(Parse&& parse) {
  try {
    parse();
    return true;
  } catch (const Rejection& rejection) {
    expect(codec::is_utf8(rejection.what()) && *rejection.what() != '\0', "an error has a message in UTF-8");
    return false;
  }
}

class CountingTransport : public server::Transport {
 public:
  Delivery send(const codec::Envelope& /*envelope*/, codec::Buffer& body, Traffic /*traffic*/) override {
    codec::Incoming message;
    expect(accepts<codec::Refusal>([&] { codec::read_incoming(body.view(), message); }),
           "clients can read what is sent");
    if (message.kind != codec::Incoming::Kind::events) ++replies;
    return Delivery::sent;
  }
  bool publish(const std::string& /*topic*/, codec::Buffer& body, std::uint64_t /*maybe_unread*/) override {
    codec::Push push;
    expect(accepts<codec::Refusal>([&] { codec::read_push(body.view(), push); }), "clients can read what is pushed");
    return true;
  }
  [[nodiscard]] std::size_t pinned_push_bytes() const override { return 0; }

  std::size_t replies = 0;
};

/// Sends the request to a sidecar that has a gateway with a running job, and a broker. Their sessions are "1000…" and
/// "2000…", and the job's lease is 1.
void request(std::string_view input) {
  const auto random = [calls = 0]() mutable -> std::uint64_t {
    return ++calls == 5 ? 1 : calls == 8 ? 2 : calls > 9 ? static_cast<std::uint64_t>(calls) : 0;
  };
  core::Core core({.push_endpoint = "push"}, random, Instant(), 0);
  const server::Access access;
  server::Service service(core, access);
  const codec::Welcome gateway = core.hello({.role = codec::Role::gateway, .name = "g"}, {"g"}, "local");
  const codec::Welcome broker =
      core.hello({.role = codec::Role::broker, .name = "b", .progress = true}, {"b"}, "local");
  core.on_subscription(gateway.topic, true);
  const auto send = [&](std::string_view body) { service.handle({"peer", "w1"}, as_msgpack(body), "local"); };
  send(R"({"op":"add_worker","job_type":"t","properties":{"lease_ms":9,"fetch_variables":["a"]},"session":")" +
       gateway.session + "\"}");
  send(R"({"op":"offer","jobs":[{"key":1,"job_type":"t"}],"session":")" + broker.session + "\"}");
  send(input);
  CountingTransport transport;
  service.flush(transport);
  expect(transport.replies == 3, "each request gets one reply");
  sim::audit(core);
}

void reply(std::string_view input) {
  const std::string body = as_msgpack(input);
  codec::Incoming incoming;
  if (!accepts<codec::Refusal>([&] { codec::read_incoming(body, incoming); })) return;
  accepts<ValueError>([&] { accepts<codec::Refusal>([&] { codec::read_welcome(incoming.body); }); });
  codec::Reported reported;
  accepts<codec::Refusal>([&] { codec::read_reported(body, reported); });
  for (const codec::Event& event : incoming.events) {
    expect(accepts([&] { static_cast<void>(event.key.to_key()); }), "an event's key is a valid key");
  }
}

void push(std::string_view input) {
  const std::string body = as_msgpack(input);
  codec::Push message;
  if (!accepts<codec::Refusal>([&] { codec::read_push(body, message); })) return;
  for (const codec::PushedJob& job : message.jobs) {
    expect(job.group_index < message.groups.size(), "a job has a group");
    const std::string json = Value(job.variables).to_json();
    expect(codec::printable(json) == json, "any value becomes printable JSON");
  }
}

void json(std::string_view input) {
  codec::Buffer packed;
  if (!accepts<codec::JsonError>([&] { packed = codec::json_to_msgpack(input); })) return;
  expect(codec::json_to_msgpack(Value(packed.view()).to_json()).view() == packed.view(), "JSON survives a round trip");
}

void job_file(std::string_view input) {
  const auto read_in_pieces = [input](std::size_t piece_bytes) {
    std::string seen;
    std::string_view rest = input;
    const auto read_bytes = [&] {
      const std::string_view piece = rest.substr(0, piece_bytes);
      rest.remove_prefix(piece.size());
      return piece;
    };
    const bool whole = accepts<codec::LineError>([&] {
      codec::TextReader text(read_bytes);
      activator::read_job_file(
          text, [&seen](const Offer& offer) { seen += offer.key.to_string() + offer.variables.to_json(); });
    });
    return std::pair(whole, seen);
  };
  expect(read_in_pieces(1) == read_in_pieces(input.size()), "it does not matter how a job file is cut into reads");
}

void config(std::string_view input) {
  cli::Settings settings;
  accepts([&] { settings = cli::parse_config(input, "file", test::setting_names); });
  std::vector<std::string> unknown;
  settings.merge(cli::parse_environment({std::string(input)}, test::setting_names, unknown));
  for (const auto& [name, setting] : settings) expect(!setting.values.empty(), "a setting has a value");
}

void units(std::string_view input) {
  accepts([&] { cli::parse_count(input); });
  accepts([&] {
    expect(cli::parse_size(cli::format_size(cli::parse_size(input))) == cli::parse_size(input),
           "a size survives a round trip");
  });
  accepts([&] {
    const Millis duration = cli::parse_duration(input);
    expect(cli::parse_duration(cli::format_duration(duration)) == duration, "a duration survives a round trip");
  });
}

void endpoint(std::string_view input) {
  std::string text;
  if (!accepts([&] { text = bus::Endpoint::parse(input).to_string(); })) return;
  expect(bus::Endpoint::parse(text).to_string() == text, "an endpoint survives a round trip");
}

void keys(std::string_view input) {
  accepts([&] { expect(bus::is_key(bus::parse_certificate(input).public_key), "a certificate has a public key"); });
  accepts([&] {
    for (const auto& [key, grant] : server::parse_authorized_keys(input))
      expect(bus::is_key(key) && !grant.roles.empty(), "a grant has a key and a role");
  });
}

}  // namespace

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> all{
      {"cursor", [](std::string_view input) { compare_cursor_with_unpack(as_msgpack(input)); }},
      {"request", request},
      {"reply", reply},
      {"push", push},
      {"json", json},
      {"job_file", job_file},
      {"config", config},
      {"units", units},
      {"endpoint", endpoint},
      {"keys", keys}};
  return all;
}

std::string as_msgpack(std::string_view input) {
  std::string body(input);
  if (input.starts_with('{')) accepts<codec::JsonError>([&] { body = codec::json_to_msgpack(input).view(); });
  return body;
}

void expect(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

}  // namespace jobstream::fuzz
