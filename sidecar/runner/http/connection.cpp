#include "sidecar/runner/http/connection.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "sidecar/runner/result.hpp"

namespace jobstream::runner {
namespace {

constexpr Millis connect_timeout{5000};
/// So much of a failure's body is read to keep its connection alive.
constexpr std::size_t max_failure_body_bytes = 64 * kibibyte;

HttpConnection& connection_at(void* address) { return *static_cast<HttpConnection*>(address); }

}  // namespace

HttpConnection::HttpConnection(const Service& service, Millis timeout) {
  if (!cache_ || !easy_) throw std::bad_alloc();
  curl().share_setopt(cache_.get(), CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT);
  set(CURLOPT_SHARE, cache_.get());
  set(CURLOPT_URL, service.url.c_str());
  // With HTTP/2, jobs would share a connection, and so its fate.
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  // A proxy from the environment would get the jobs, and hide whether the service is up.
  set(CURLOPT_PROXY, "");
  set(CURLOPT_CONNECTTIMEOUT_MS, connect_timeout.count());
  set(CURLOPT_TIMEOUT_MS, timeout.count());
  // A request has no timeout by default, so only this notices a host that has vanished.
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_TCP_KEEPIDLE, 10L);
  set(CURLOPT_TCP_KEEPINTVL, 5L);
  set(CURLOPT_NOSIGNAL, 1L);
  // Otherwise ending a transfer waits for its name lookup, and all the others wait too.
  set(CURLOPT_QUICK_EXIT, 1L);
  set(CURLOPT_DNS_CACHE_TIMEOUT, 1L);
  set(CURLOPT_CA_CACHE_TIMEOUT, 1L);
  set(CURLOPT_ERRORBUFFER, error_.data());
  for (const auto& [option, path] :
       {std::pair(CURLOPT_UNIX_SOCKET_PATH, &service.unix_socket), std::pair(CURLOPT_CAINFO, &service.ca_file),
        std::pair(CURLOPT_SSLCERT, &service.client_cert_file), std::pair(CURLOPT_SSLKEY, &service.client_key_file)}) {
    if (!path->empty()) set(option, path->c_str());
  }
  if (!service.ca_file.empty()) set(CURLOPT_CAPATH, nullptr);
  set_callbacks();
}

void HttpConnection::set_callbacks() {
  for (const CURLoption option :
       {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_PREREQDATA, CURLOPT_OPENSOCKETDATA, CURLOPT_CLOSESOCKETDATA})
    set(option, this);
  // libcurl takes a connection that closes in the middle of the headers for a whole response.
  set<curl_write_callback>(CURLOPT_HEADERFUNCTION, [](char* bytes, std::size_t, std::size_t count, void* self) {
    const std::string_view line(bytes, count);
    HttpConnection& connection = connection_at(self);
    if ((line == "\r\n" || line == "\n") && connection.status() >= 200) connection.has_all_headers_ = true;
    return count;
  });
  set<curl_write_callback>(CURLOPT_WRITEFUNCTION, [](char* bytes, std::size_t, std::size_t count, void* self) {
    return connection_at(self).on_body({bytes, count}) ? count : std::size_t{CURL_WRITEFUNC_ERROR};
  });
  set<curl_prereq_callback>(CURLOPT_PREREQFUNCTION, [](void* self, char*, char*, int, int) {
    connection_at(self).is_sent_ = true;
    return CURL_PREREQFUNC_OK;
  });
  set<curl_opensocket_callback>(CURLOPT_OPENSOCKETFUNCTION, [](void* self, curlsocktype, curl_sockaddr* address) {
    // When a reused connection dies without a response, libcurl sends the request again on a new one, and says nothing.
    // That would hide a crash, and no option turns it off.
    if (connection_at(self).is_sent_) return CURL_SOCKET_BAD;
    connection_at(self).is_fresh_ = true;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  });
  set<curl_closesocket_callback>(CURLOPT_CLOSESOCKETFUNCTION, [](void* self, curl_socket_t fd) {
    bus::Descriptor closing(fd);
    HttpConnection& connection = connection_at(self);
    if (connection.is_sent_ && !connection.is_fresh_ && connection.status() == 0)
      connection.last_socket_ = std::move(closing);
    return 0;
  });
}

void HttpConnection::prepare_post(HttpRequest& request) {
  max_result_bytes_ = request.max_result_bytes;
  max_body_bytes_ = 0;
  body_.clear();
  is_sent_ = is_fresh_ = has_all_headers_ = false;
  set(CURLOPT_HTTPHEADER, request.headers.link());
  set(CURLOPT_POSTFIELDS, request.body.data());
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
}

void HttpConnection::prepare_probe() { set(CURLOPT_CONNECT_ONLY, 1L); }

bool HttpConnection::on_body(std::string_view piece) {
  body_ += piece;
  if (!is_success(status())) return body_.size() <= max_failure_body_bytes;
  if (body_.size() <= max_result_bytes_) return true;
  if (max_body_bytes_ == 0) max_body_bytes_ = max_result_bytes_ * (starts_like_object(body_) ? max_json_expansion : 1);
  return body_.size() <= max_body_bytes_;
}

HttpConnection::Ending HttpConnection::ending(CURLcode code) const {
  // TLS 1.3 refuses a client's certificate only after the request has gone. No code says so, but no crash sends an
  // alert.
  const bool is_refused = code == CURLE_RECV_ERROR && is_fresh_ && status() == 0 &&
                          std::string_view(error_.data()).find(" alert ") != std::string_view::npos;
  if (!is_sent_ || is_refused) return Ending::unreachable;
  // What becomes of a failure's body makes no difference to its job.
  if (has_all_headers_ && (code == CURLE_OK || !is_success(status()))) return Ending::answered;
  if (code == CURLE_WRITE_ERROR && max_body_bytes_ > 0) return Ending::too_large;
  return code == CURLE_OPERATION_TIMEDOUT ? Ending::timed_out : Ending::broken;
}

std::string HttpConnection::problem(CURLcode code) const {
  if (is_sent_ && code == CURLE_COULDNT_CONNECT) return "the connection closed without a response";
  if (code == CURLE_OK) return "the connection closed in the middle of the response";
  // libcurl's own sentence for this leaves out the cause.
  if (const auto error = get<long>(CURLINFO_OS_ERRNO); code == CURLE_COULDNT_CONNECT && error != 0)
    return std::generic_category().message(static_cast<int>(error));
  return error_.front() != '\0' ? error_.data() : curl().easy_strerror(code);
}

long HttpConnection::status() const { return get<long>(CURLINFO_RESPONSE_CODE); }

std::chrono::seconds HttpConnection::retry_after() const {
  return std::chrono::seconds(std::max<curl_off_t>(get<curl_off_t>(CURLINFO_RETRY_AFTER), 0));
}

/// A kernel answers bytes that its program closes without reading with a reset. So a plain close, with nothing left
/// unacknowledged, shows that the service had read the request.
bool HttpConnection::may_be_unread() const {
  if (last_socket_.get() < 0) return false;
  tcp_info tcp{};
  socklen_t size = sizeof(tcp);
  if (getsockopt(last_socket_.get(), IPPROTO_TCP, TCP_INFO, &tcp, &size) == 0)
    return tcp.tcpi_state != TCP_CLOSE_WAIT || tcp.tcpi_unacked > 0;
  // A Unix socket tells at once.
  const auto error = get<long>(CURLINFO_OS_ERRNO);
  return error == ECONNRESET || error == EPIPE;
}

bool HttpConnection::was_hung_up_on() const {
  pollfd entry{get<curl_socket_t>(CURLINFO_ACTIVESOCKET), POLLRDHUP, 0};
  return entry.fd == CURL_SOCKET_BAD || poll(&entry, 1, 0) > 0;
}

}  // namespace jobstream::runner
