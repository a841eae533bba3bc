#include "sidecar/server/routes.hpp"

#include "codec/msgpack/map_builder.hpp"
#include "sidecar/core/inspect/inspect.hpp"

namespace jobstream::server {
namespace {

using namespace std::chrono_literals;
using Response = HttpServer::Response;

constexpr std::string_view status_page =
#include "status_page.inc"
    ;

Response stuck() { return {503, "the event loop does not answer\n"}; }

/// The last turn is also old when the whole process has just been paused, so ask the loop before calling it stuck.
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
  const core::Core& core = routes.core;
  const auto list_names = [&core] {
    std::vector<std::string> names;
    for (const auto& [name, space] : core.namespaces()) names.push_back(name);
    return names;
  };
  const auto names = routes.loop.ask(list_names, 2s);
  if (!names) return stuck();
  codec::Buffer statuses;
  codec::Writer(statuses).array(names->size());
  for (const std::string& name : *names) {
    // Shared, because the loop may get to a step after we have stopped waiting.
    const auto walk = std::make_shared<core::StatusWalk>(name, codec::StatusWriter::for_namespace(name));
    std::optional<codec::Buffer> encoded;
    while (!encoded) {
      auto step = routes.loop.ask([&core, walk] { return walk->step(core.namespaces(), core.clock()); }, 2s);
      if (!step) return stuck();
      encoded = std::move(*step);
    }
    statuses.append(encoded->view());
  }
  std::string json = codec::MapBuilder().add("namespaces", codec::Packed{statuses.view()}).to_json() + '\n';
  return {200, std::move(json), "application/json"};
}

Response recent_history(const Routes& routes) {
  const auto copy = routes.loop.ask([&routes] { return routes.history; }, 2s);
  if (!copy) return stuck();
  return {200, copy->to_json() + '\n', "application/json"};
}

}  // namespace

Response Routes::operator()(std::string_view path) const {
  if (path == "/healthz" || path == "/readyz") {
    if (path == "/readyz" && draining) return {503, "draining\n"};
    if (path == "/readyz" && has_lost_socket) return {503, "an ipc socket's file is lost; see the log\n"};
    return loop_is_alive(*this) ? Response{200, "ok\n"} : stuck();
  }
  if (path == "/metrics") return metrics(*this);
  if (path == "/status") return status(*this);
  if (path == "/history") return recent_history(*this);
  if (path == "/") return {200, std::string(status_page), "text/html; charset=utf-8"};
  return {404, "not found; try /, /status, /history, /metrics, /healthz or /readyz\n"};
}

}  // namespace jobstream::server
