// `hello` opens a session, and its reply is a Welcome.
#pragma once

#include <string>
#include <vector>

#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"
#include "codec/messages/roster.hpp"

namespace jobstream::codec {

struct Hello {
  Role role = Role::gateway;
  std::string_view name{};
  std::string_view space = default_namespace;
  std::optional<Millis> session_timeout{};
  bool create = false;
  bool progress = false;
  bool list_remembered = false;
  Features features{};
  Term term = no_term;
  /// The last one that this broker was sent.
  std::optional<Roster> roster{};
};

RequestDraft draft_hello(const Hello& hello);
Hello read_hello(RequestReader& request);

struct Welcome {
  std::string session{};
  std::string epoch{};
  Millis heartbeat{};
  Millis session_timeout{};
  std::size_t max_job_bytes = 0;
  std::size_t max_message_bytes = 0;
  std::string push{};
  std::string topic{};
  /// The sidecar has leases, results or holds from an earlier session of this broker's name.
  bool remembered = false;
  /// Their keys, if the broker set `list_remembered` and there are not too many.
  std::optional<std::vector<Key>> remembered_keys{};
  bool draining = false;
  Features features{};
  // These come with `moves`. The roster is for gateways and operators.
  std::string sidecar{};
  Millis uptime{};
  std::optional<Roster> roster{};
};

void write_result(ReplyWriter& reply, const Welcome& welcome);
/// Throws a ValueError.
Welcome read_welcome(Value reply);

}  // namespace jobstream::codec
