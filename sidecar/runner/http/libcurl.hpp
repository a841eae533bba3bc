// libcurl is loaded when it is first needed. Linked in, it and the two dozen libraries behind it would double the size
// of the sidecar's image and the start-up time of every command, and add half to an idle sidecar's memory.
#pragma once

#include <curl/curl.h>

namespace jobstream::runner {

/// Each function has libcurl's name for it, without `curl_`.
class Libcurl {
 public:
  Libcurl();

 private:
  void* find(const char* name) const;

  void* library_;

 public:
#define JOBSTREAM_CURL_FUNCTION(name) \
  decltype(&curl_##name) const name = reinterpret_cast<decltype(&curl_##name)>(find("curl_" #name))
  JOBSTREAM_CURL_FUNCTION(easy_cleanup);
  JOBSTREAM_CURL_FUNCTION(easy_getinfo);
  JOBSTREAM_CURL_FUNCTION(easy_init);
  JOBSTREAM_CURL_FUNCTION(easy_setopt);
  JOBSTREAM_CURL_FUNCTION(easy_strerror);
  JOBSTREAM_CURL_FUNCTION(free);
  JOBSTREAM_CURL_FUNCTION(global_init);
  JOBSTREAM_CURL_FUNCTION(multi_add_handle);
  JOBSTREAM_CURL_FUNCTION(multi_cleanup);
  JOBSTREAM_CURL_FUNCTION(multi_info_read);
  JOBSTREAM_CURL_FUNCTION(multi_init);
  JOBSTREAM_CURL_FUNCTION(multi_remove_handle);
  JOBSTREAM_CURL_FUNCTION(multi_setopt);
  JOBSTREAM_CURL_FUNCTION(multi_socket_action);
  JOBSTREAM_CURL_FUNCTION(multi_strerror);
  JOBSTREAM_CURL_FUNCTION(share_cleanup);
  JOBSTREAM_CURL_FUNCTION(share_init);
  JOBSTREAM_CURL_FUNCTION(share_setopt);
  JOBSTREAM_CURL_FUNCTION(url);
  JOBSTREAM_CURL_FUNCTION(url_cleanup);
  JOBSTREAM_CURL_FUNCTION(url_get);
  JOBSTREAM_CURL_FUNCTION(url_set);
  JOBSTREAM_CURL_FUNCTION(url_strerror);
#undef JOBSTREAM_CURL_FUNCTION
};

/// Throws std::runtime_error if libcurl is not installed.
const Libcurl& curl();

}  // namespace jobstream::runner
