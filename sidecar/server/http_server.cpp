#include "sidecar/server/http_server.hpp"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <netinet/in.h>

#include "sidecar/server/descriptors.hpp"

namespace jobstream::server {
namespace {

constexpr int idle_timeout_s = 30;
constexpr int listen_backlog = 1024;
constexpr ev_ssize_t max_request_bytes = 16'384;
constexpr const char* content_security_policy =
    "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/// With an IPv6 address it also takes IPv4 where it can, whatever the host's default, as libzmq's listeners do.
bus::Descriptor tcp_socket(bool is_ipv6) {
  auto made = bus::Descriptor::checked(
      socket(is_ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket");
  const int off = 0;
  if (is_ipv6) setsockopt(made.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  evutil_make_listen_socket_reuseable(made.get());
  return made;
}

bool has_ipv6() { return bus::Descriptor(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)).get() >= 0; }

}  // namespace

HttpServer::HttpServer(const bus::Endpoint& address, Handler handler)
    : address_(address),
      handler_(std::move(handler)),
      base_(event_base_new(), event_base_free),
      http_(evhttp_new(base_.get()), evhttp_free),
      stop_event_(event_new(
                      base_.get(), stop_.fd(), EV_READ,
                      [](evutil_socket_t /*fd*/, short /*what*/, void* base) {
                        event_base_loopbreak(static_cast<event_base*>(base));
                      },
                      base_.get()),
                  event_free) {
  try {
    listen();
  } catch (const std::exception& error) {
    throw std::runtime_error("cannot serve HTTP on " + address.host_and_port() + ": " + error.what());
  }
  evhttp_set_timeout(http_.get(), idle_timeout_s);
  evhttp_set_max_headers_size(http_.get(), max_request_bytes);
  evhttp_set_max_body_size(http_.get(), max_request_bytes);
  evhttp_set_gencb(
      http_.get(), [](evhttp_request* request, void* self) { static_cast<HttpServer*>(self)->respond(request); }, this);
  event_add(stop_event_.get(), nullptr);
  thread_ = std::thread([this] {
    use_http_reserve();
    event_base_dispatch(base_.get());
  });
}

HttpServer::~HttpServer() {
  stop_.signal();
  thread_.join();
}

void HttpServer::listen() {
  address_ = address_.look_up().front();
  bus::Endpoint bound = address_;
  if (address_.is_dual_stack && has_ipv6()) bound.host = "::";
  // The port stands at the same place for both families. libevent's parser refuses port 0, so it is set afterwards.
  sockaddr_in6 storage{};
  auto* socket_address = reinterpret_cast<sockaddr*>(&storage);
  int size = sizeof storage;
  if (evutil_parse_sockaddr_port(bound.host.c_str(), socket_address, &size) != 0)
    throw std::runtime_error("not an address");
  storage.sin6_port = htons(address_.port);

  bus::Descriptor listener = tcp_socket(bound.is_ipv6());
  if (bind(listener.get(), socket_address, static_cast<socklen_t>(size)) != 0 ||
      ::listen(listener.get(), listen_backlog) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
  auto bound_size = static_cast<socklen_t>(size);
  getsockname(listener.get(), socket_address, &bound_size);
  address_.port = ntohs(storage.sin6_port);
  if (evhttp_accept_socket(http_.get(), listener.release()) != 0) throw std::bad_alloc();
}

void HttpServer::respond(evhttp_request* request) const {
  const evhttp_cmd_type method = evhttp_request_get_command(request);
  const char* path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
  const bool reads = method == EVHTTP_REQ_GET || method == EVHTTP_REQ_HEAD;
  const Response response =
      reads ? handler_(path != nullptr ? path : "") : Response{HTTP_BADMETHOD, "only GET and HEAD are served\n"};

  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", response.content_type);
  evhttp_add_header(headers, "Cache-Control", "no-store");
  evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
  evhttp_add_header(headers, "Content-Security-Policy", content_security_policy);
  if (!reads) evhttp_add_header(headers, "Allow", "GET, HEAD");
  if (method != EVHTTP_REQ_HEAD)
    evbuffer_add(evhttp_request_get_output_buffer(request), response.body.data(), response.body.size());
  evhttp_send_reply(request, response.status, nullptr, nullptr);
}

}  // namespace jobstream::server
