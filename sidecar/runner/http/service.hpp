#pragma once

#include <string>
#include <vector>

namespace jobstream::runner {

/// The web service that gets the jobs. An empty path stands for none.
struct Service {
  std::string url;
  /// Takes the place of the URL's host and port.
  std::string unix_socket;
  /// Each is `Name: value`.
  std::vector<std::string> headers;
  std::vector<std::string> header_files;
  /// Takes the place of the system's authorities.
  std::string ca_file;
  std::string client_cert_file;
  std::string client_key_file;
};

/// The URL's scheme, host and port. The rest may hold secrets, and is never shown.
/// Throws std::invalid_argument unless the URL is a valid one for http or https.
std::string origin_of(const std::string& url);

/// What a log calls the service. Throws std::invalid_argument if no request to it could ever succeed.
std::string checked_name_of(const Service& service);

}  // namespace jobstream::runner
