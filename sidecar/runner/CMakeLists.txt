# For its headers alone; see http/libcurl.hpp.
pkg_check_modules(libcurl REQUIRED libcurl>=7.87)

add_library(jobstream_runner STATIC
  resources.cpp result.cpp runner.cpp
  command/command_runner.cpp command/environment.cpp command/execution.cpp command/family.cpp command/outcome.cpp
  command/process.cpp command/program.cpp command/progress.cpp
  http/availability.cpp http/common_headers.cpp http/connection.cpp http/http_runner.cpp http/job_headers.cpp
  http/libcurl.cpp http/service.cpp http/transfer_loop.cpp)
jobstream_configure(jobstream_runner)
jobstream_build_as_one_unit(jobstream_runner)
target_include_directories(jobstream_runner SYSTEM PUBLIC ${libcurl_INCLUDE_DIRS})
target_link_libraries(jobstream_runner PUBLIC jobstream_client PRIVATE absl::str_format absl::strings ${CMAKE_DL_LIBS})
