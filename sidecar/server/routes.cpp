#include "sidecar/server/routes.hpp"

#include "codec/json.hpp"
#include "sidecar/core/inspect.hpp"

namespace jobstream::server {
namespace {

using namespace std::chrono_literals;
using Response = HttpServer::Response;

constexpr std::string_view status_page =
#include "status_page.inc"
    ;

Response stuck() { return {503, "the event loop does not answer\n"}; }

/// A turn is overdue after a stall of the whole process too, so the loop gets a chance to answer.
bool loop_is_alive(const Routes& routes) {
  return std::chrono::steady_clock::now() - routes.last_turn_at.load() < 1s ||
         routes.loop.ask([] { return true; }, 500ms);
}

Response metrics(const Routes& routes) {
  const auto figures = routes.loop.ask([&routes] { return std::pair(routes.core.sample(), routes.counters()); }, 2s);
  if (!figures) return stuck();
  return {200, render_metrics(figures->first, figures->second), "text/plain; version=0.0.4; charset=utf-8"};
}

Response status(const Routes& routes) {
  const auto encode = [&core = routes.core] {
    std::vector<codec::StatusView> namespaces;
    for (const auto& [name, space] : core.namespaces()) namespaces.push_back(core::status_of(space, core.clock()));
    return codec::write_namespaces(namespaces);
  };
  const auto encoded = routes.loop.ask(encode, 2s);
  if (!encoded) return stuck();
  return {200, codec::msgpack_to_json(encoded->view()) + '\n', "application/json"};
}

}  // namespace

Response Routes::operator()(std::string_view path) const {
  if (path == "/healthz" || path == "/readyz") {
    if (path == "/readyz" && draining) return {503, "draining\n"};
    return loop_is_alive(*this) ? Response{200, "ok\n"} : stuck();
  }
  if (path == "/metrics") return metrics(*this);
  if (path == "/status") return status(*this);
  if (path == "/") return {200, std::string(status_page), "text/html; charset=utf-8"};
  return {404, "not found; try /, /status, /metrics, /healthz or /readyz\n"};
}

}  // namespace jobstream::server
