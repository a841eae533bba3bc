#include "sidecar/runner/http/service.hpp"

#include <absl/strings/match.h>
#include <sys/un.h>

#include <memory>
#include <stdexcept>

#include "codec/base/text.hpp"
#include "codec/base/text_file.hpp"
#include "sidecar/runner/http/libcurl.hpp"

namespace jobstream::runner {

std::string origin_of(const std::string& url) {
  if (!absl::StartsWithIgnoreCase(url, "http://") && !absl::StartsWithIgnoreCase(url, "https://"))
    throw std::invalid_argument("it must start with http:// or https://");
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl().url(), curl().url_cleanup);
  if (const CURLUcode code = curl().url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0); code != CURLUE_OK)
    throw std::invalid_argument(std::string("it is not a valid URL: ") + curl().url_strerror(code));
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl().url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl().free);
    return std::string(owned ? text : "");
  };
  return part(CURLUPART_SCHEME) + "://" + part(CURLUPART_HOST) + ':' + part(CURLUPART_PORT);
}

std::string checked_name_of(const Service& service) {
  std::string origin = origin_of(service.url);
  for (const std::string& path : {service.ca_file, service.client_cert_file, service.client_key_file}) {
    if (path.empty()) continue;
    if (!origin.starts_with("https:"))
      throw std::invalid_argument(codec::quote(path) + " would not be used, since --url does not start with https://");
    if (!absl::StrContains(codec::read_small_file(path), "-----BEGIN "))
      throw std::invalid_argument(codec::quote(path) + " is not a PEM file: it has no -----BEGIN line in ASCII");
  }
  if (service.unix_socket.size() >= sizeof(sockaddr_un::sun_path))
    throw std::invalid_argument("--unix-socket: a socket's path may have 107 bytes at most");
  return service.unix_socket.empty() ? origin : service.unix_socket;
}

}  // namespace jobstream::runner
