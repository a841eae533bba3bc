#pragma once

#include <array>
#include <memory>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/units.hpp"
#include "sidecar/runner/http/header_list.hpp"
#include "sidecar/runner/http/libcurl.hpp"
#include "sidecar/runner/http/service.hpp"

namespace jobstream::runner {

struct HttpRequest {
  HeaderList headers;
  std::string body;
  std::size_t max_result_bytes = 0;
};

/// One kept-alive connection to the service, which makes one transfer at a time and connects again when it must.
/// A TransferLoop drives it. After a transfer that did not end well, it is not used again.
class HttpConnection {
 public:
  enum class Ending : std::uint8_t {
    /// There is a status, and as much of the body as is needed.
    answered,
    /// The request did not reach the service.
    unreachable,
    /// The connection ended between the request and the end of the response.
    broken,
    timed_out,
    too_large,
  };

  /// `timeout` is for each transfer, and zero sets none.
  HttpConnection(const Service& service, Millis timeout);
  HttpConnection(const HttpConnection&) = delete;
  HttpConnection& operator=(const HttpConnection&) = delete;
  /// Closing the socket calls back, by which time there is no transfer to ask.
  ~HttpConnection() { is_sent_ = false; }

  [[nodiscard]] CURL* handle() const { return easy_.get(); }

  /// The next transfer posts the request, which must outlast it.
  void prepare_post(HttpRequest& request);
  /// The next transfer only connects, with a TLS handshake if the URL calls for one.
  void prepare_probe();

  // These tell of a transfer that has ended with `code`.
  [[nodiscard]] Ending ending(CURLcode code) const;
  [[nodiscard]] std::string problem(CURLcode code) const;
  [[nodiscard]] long status() const;
  /// Zero if the response names no time.
  [[nodiscard]] std::chrono::seconds retry_after() const;
  /// All of a 2xx response's body, and the start of any other's.
  [[nodiscard]] std::string take_body() { return std::move(body_); }

  // These two read the service's reaction from the socket, so ask a moment after the transfer.
  /// For a broken request: whether it may have met a kept-alive connection that the service was closing as idle.
  [[nodiscard]] bool may_be_unread() const;
  /// For a probe that has connected.
  [[nodiscard]] bool was_hung_up_on() const;

 private:
  template <class T>
  void set(CURLoption option, T value) {
    curl().easy_setopt(easy_.get(), option, value);
  }
  template <class T>
  [[nodiscard]] T get(CURLINFO what) const {
    T value{};
    curl().easy_getinfo(easy_.get(), what, &value);
    return value;
  }
  void set_callbacks();
  /// Returns false to end the transfer.
  bool on_body(std::string_view piece);

  std::size_t max_result_bytes_ = 0;
  std::size_t max_body_bytes_ = 0;
  std::string body_;
  bool is_sent_ = false;
  /// The transfer has opened a socket of its own.
  bool is_fresh_ = false;
  bool has_all_headers_ = false;
  std::array<char, CURL_ERROR_SIZE> error_{};
  /// The socket of a broken request, which libcurl has let go of.
  bus::Descriptor last_socket_;

  // Last, since their clean-up calls back.
  /// A cache for this connection alone. libcurl would otherwise pass sockets between transfers, after a search.
  std::unique_ptr<CURLSH, decltype(&curl_share_cleanup)> cache_{curl().share_init(), curl().share_cleanup};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl().easy_init(), curl().easy_cleanup};
};

constexpr bool is_success(long status) { return status >= 200 && status < 300; }

}  // namespace jobstream::runner
