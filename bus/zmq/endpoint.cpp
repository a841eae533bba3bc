#include "bus/zmq/endpoint.hpp"

#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <stdexcept>

#include "codec/base/text.hpp"

namespace jobstream::bus {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

std::pair<AddressList, int> get_addresses(const std::string& host, int flags) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = flags;
  addrinfo* first = nullptr;
  const int error = getaddrinfo(host.c_str(), nullptr, &hints, &first);
  return {AddressList(first, freeaddrinfo), error};
}

[[noreturn]] void reject(std::string_view text, std::string_view problem) {
  throw std::invalid_argument("the endpoint " + codec::excerpt(text) + ' ' + std::string(problem));
}

bool is_host_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
         std::string_view(".-_:%").find(c) != std::string_view::npos;
}

}  // namespace

Endpoint Endpoint::parse(std::string_view text) {
  constexpr std::string_view forms = "must look like host:port, tcp://host:port, [::1]:port or ipc:///path";
  constexpr std::size_t scheme_size = std::string_view("tcp://").size();
  if (text.starts_with("ipc://")) {
    const auto socket_path = text.substr(scheme_size);
    if (!codec::is_label(socket_path)) reject(text, forms);
    if (socket_path.size() >= sizeof(sockaddr_un::sun_path)) reject(text, "has a path of over 107 bytes");
    return {.path = std::string(socket_path)};
  }

  const auto address = text.starts_with("tcp://") ? text.substr(scheme_size) : text;
  const auto colon = address.rfind(':');
  if (colon == std::string_view::npos || address.find("//") != std::string_view::npos) reject(text, forms);
  std::string_view name = address.substr(0, colon);
  const bool bracketed = name.starts_with('[') && name.ends_with(']');
  if (bracketed) name = name.substr(1, name.size() - 2);
  const bool is_dual_stack = name == "*";
  if (is_dual_stack) name = "0.0.0.0";
  if (name.empty() || !std::ranges::all_of(name, is_host_character)) reject(text, forms);

  Endpoint endpoint{.host = std::string(name), .is_dual_stack = is_dual_stack};
  if (endpoint.is_ipv6() != bracketed) reject(text, forms);
  const auto digits = address.substr(colon + 1);
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), endpoint.port);
  if (digits != "*" && (error != std::errc() || end != digits.end())) reject(text, "needs a port from 1 to 65535");
  return endpoint;
}

Endpoint Endpoint::parse_remote(std::string_view text) {
  Endpoint endpoint = parse(text);
  if (!endpoint.is_ipc() && endpoint.port == 0) reject(text, "needs a port from 1 to 65535");
  return endpoint;
}

Endpoint Endpoint::parse_name(std::string_view text) {
  if (text.starts_with("ipc://") || text.find(':') == std::string_view::npos) reject(text, "must look like name:port");
  return parse_remote(text);
}

bool Endpoint::needs_lookup() const { return !is_ipc() && get_addresses(host, AI_NUMERICHOST).second != 0; }

std::vector<Endpoint> Endpoint::look_up() const {
  if (is_ipc() || is_dual_stack) return {*this};
  const auto [addresses, error] = get_addresses(host, 0);
  if (error != 0) {
    const std::string problem = "cannot resolve " + host + ": " + gai_strerror(error);
    if (error == EAI_NONAME || error == EAI_NODATA) throw NoSuchName(problem);
    throw std::runtime_error(problem);
  }
  std::vector<Endpoint> found;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    std::array<char, NI_MAXHOST> numeric{};
    getnameinfo(address->ai_addr, address->ai_addrlen, numeric.data(), numeric.size(), nullptr, 0, NI_NUMERICHOST);
    found.push_back({.host = numeric.data(), .port = port});
  }
  std::stable_partition(found.begin(), found.end(), [](const Endpoint& each) { return !each.is_ipv6(); });
  return found;
}

std::string Endpoint::host_and_port() const {
  return (is_ipv6() ? '[' + host + ']' : host) + ':' + std::to_string(port);
}

}  // namespace jobstream::bus
