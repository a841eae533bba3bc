// Preloaded into a client, it stands in for a DNS server. Each name is a file in the folder $FAKE_RESOLVER, which holds
// its addresses, or "fail" for a server in trouble, or "hang" for one that never answers. See support/resolver.py.
#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>

extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** found) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const bool numeric_only = hints != nullptr && (hints->ai_flags & AI_NUMERICHOST) != 0;
  if (numeric_only || name == nullptr || !std::string(name).ends_with(".test"))
    return real(name, service, hints, found);

  std::ifstream answer(std::string(secure_getenv("FAKE_RESOLVER")) + '/' + name);
  int status = EAI_NONAME;
  // glibc frees a list node by node, so lists can be joined.
  for (std::string word; answer >> word; found = &(*found)->ai_next) {
    while (word == "hang") pause();
    if (word == "fail") return EAI_AGAIN;
    status = real(word.c_str(), service, hints, found);
    if (status != 0) break;
  }
  return status;
}
