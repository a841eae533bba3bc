#include "sidecar/server/options.hpp"

#include <unistd.h>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/limits.hpp"
#include "codec/base/text.hpp"
#include "sidecar/server/descriptors.hpp"
#include "sidecar/server/log.hpp"

namespace jobstream::server {

using log::Level;

std::string default_name(const std::vector<bus::Endpoint>& listeners) {
  std::array<char, 64> host{};
  gethostname(host.data(), host.size() - 1);
  const auto tcp = std::ranges::find_if_not(listeners, &bus::Endpoint::is_ipc);
  std::string place = listeners.front().path;
  if (tcp != listeners.end()) place = std::to_string(tcp->port);
  // Sidecars on one host may share a port, each on a loopback address of its own.
  if (tcp != listeners.end() && tcp->is_loopback() && tcp->host != "127.0.0.1") place = tcp->host + ':' + place;
  std::string name = std::string(host.data()) + ':' + place;
  const auto is_illegal = [](char character) { return !codec::is_name({&character, 1}); };
  std::ranges::replace_if(name, is_illegal, '-');
  // The end of a long path is what tells it from others.
  if (name.size() > codec::max_name_bytes) name.erase(name.find(':') + 1, name.size() - codec::max_name_bytes);
  return name;
}

void warn_about(const Options& options) {
  const auto is_loopback = [](const bus::Endpoint& endpoint) { return endpoint.look_up().front().is_loopback(); };
  const bool commands_exposed = !std::ranges::all_of(options.listen, is_loopback);
  if (options.secret_key_file.empty() && (commands_exposed || !is_loopback(options.push))) {
    log::write(Level::warn,
               "listening beyond loopback without keys: whoever can connect may take jobs and read every push; "
               "set --secret-key and --authorized-keys");
  }
  if (commands_exposed && is_loopback(options.advertised_push.value_or(options.push))) {
    log::write(Level::warn, "--push is {}, which gateways on other hosts cannot reach", options.push.to_string());
  }
  const core::Limits& limits = options.limits;
  if (std::cmp_less(gateways_within_limit(), limits.max_sessions)) {
    log::write(Level::warn, "the limit of {} open files is enough for about {} gateways, but --max-sessions is {}",
               bus::descriptor_limit(), gateways_within_limit(), limits.max_sessions);
  }
  if (limits.max_job_bytes > std::min(limits.max_message_bytes, limits.job_memory_bytes)) {
    log::write(Level::warn,
               "--max-job-bytes is over --max-message-bytes or --job-memory, so the largest jobs cannot run");
  }
}

}  // namespace jobstream::server
