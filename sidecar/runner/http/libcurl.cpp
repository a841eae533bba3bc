#include "sidecar/runner/http/libcurl.hpp"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace jobstream::runner {
namespace {

void* require_loaded(void* address) {
  if (address != nullptr) return address;
  const std::string cause = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread
  throw std::runtime_error("--url needs libcurl, which Debian's libcurl4 and the image jobstream-shell have: " + cause);
}

}  // namespace

Libcurl::Libcurl() : library_(require_loaded(dlopen("libcurl.so.4", RTLD_LAZY))) {
  if (global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) throw std::runtime_error("cannot initialise libcurl");
}

void* Libcurl::find(const char* name) const { return require_loaded(dlsym(library_, name)); }

const Libcurl& curl() {
  static const Libcurl loaded;
  return loaded;
}

}  // namespace jobstream::runner
