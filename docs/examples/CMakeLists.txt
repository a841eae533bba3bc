pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)

set(examples async_worker first_broker first_worker partitions redis_adapter stream_broker)
foreach(example IN LISTS examples)
  # Not jobstream_configure(), which would let them see the private headers.
  add_executable(${example} ${example}.cpp)
  set_target_properties(${example} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_options(${example} PRIVATE ${JOBSTREAM_WARNING_FLAGS})
  target_link_libraries(${example} PRIVATE jobstream::client)
endforeach()
target_link_libraries(redis_adapter PRIVATE PkgConfig::hiredis)

add_custom_target(examples DEPENDS ${examples})
