pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent_core libevent_extra)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS status_page.html)
file(READ status_page.html status_page)
file(CONFIGURE OUTPUT generated/status_page.inc CONTENT "R\"html(@status_page@)html\"\n" @ONLY)

add_library(jobstream_server STATIC
  access.cpp deliveries.cpp descriptors.cpp heap.cpp history.cpp http_server.cpp key_guard.cpp log.cpp log_lines.cpp metrics.cpp
  old_peers.cpp options.cpp push_gatherer.cpp routes.cpp server.cpp service.cpp silent_connections.cpp)
jobstream_configure(jobstream_server)
target_include_directories(jobstream_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(jobstream_server PUBLIC JOBSTREAM_VERSION="${PROJECT_VERSION}")
target_link_libraries(jobstream_server
  PUBLIC jobstream_core jobstream_transport fmt::fmt PkgConfig::prometheus
  PRIVATE absl::strings absl::time PkgConfig::libevent)
