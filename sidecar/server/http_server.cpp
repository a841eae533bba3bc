#include "sidecar/server/http_server.hpp"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>

namespace jobstream::server {
namespace {

constexpr int idle_timeout_s = 30;
constexpr int listen_backlog = 1024;
constexpr ev_ssize_t max_request_bytes = 16'384;
constexpr const char* content_security_policy =
    "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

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
  thread_ = std::thread([this] { event_base_dispatch(base_.get()); });
}

HttpServer::~HttpServer() {
  stop_.signal();
  thread_.join();
}

void HttpServer::listen() {
  address_ = address_.look_up().front();
  // The port stands at the same place for both families. libevent's parser refuses port 0, so it is set afterwards.
  sockaddr_in6 storage{};
  auto* socket_address = reinterpret_cast<sockaddr*>(&storage);
  int size = sizeof storage;
  if (evutil_parse_sockaddr_port(address_.host.c_str(), socket_address, &size) != 0)
    throw std::runtime_error("not an address");
  storage.sin6_port = htons(address_.port);

  evconnlistener* listener = evconnlistener_new_bind(base_.get(), nullptr, nullptr,
                                                     LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
                                                     listen_backlog, socket_address, size);
  if (listener == nullptr) throw std::system_error(errno, std::generic_category());
  evhttp_bind_listener(http_.get(), listener);
  // Out of descriptors, accept fails at once and forever. A pause keeps that from taking a core.
  evconnlistener_set_error_cb(listener, [](evconnlistener* /*listener*/, void* /*http*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  });
  auto bound_size = static_cast<socklen_t>(size);
  getsockname(evconnlistener_get_fd(listener), socket_address, &bound_size);
  address_.port = ntohs(storage.sin6_port);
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
