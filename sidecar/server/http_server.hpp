#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "bus/zmq/descriptor.hpp"
#include "bus/zmq/endpoint.hpp"

struct event;
struct event_base;
struct evhttp;
struct evhttp_request;

namespace jobstream::server {

/// Answers GET requests on one thread of its own. It is event-driven, so idle connections cost no one anything.
class HttpServer {
 public:
  struct Response {
    int status = 200;
    std::string body;
    const char* content_type = "text/plain; charset=utf-8";
  };
  using Handler = std::function<Response(std::string_view path)>;

  /// Throws std::runtime_error that names the address.
  HttpServer(const bus::Endpoint& address, Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  [[nodiscard]] const bus::Endpoint& address() const { return address_; }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  void listen();
  void respond(evhttp_request* request) const;

  bus::Endpoint address_;
  Handler handler_;
  bus::Wakeup stop_;
  Owned<event_base> base_;
  Owned<evhttp> http_;
  Owned<event> stop_event_;
  std::thread thread_;
};

}  // namespace jobstream::server
