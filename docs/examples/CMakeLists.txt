pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(msgpack REQUIRED IMPORTED_TARGET msgpack)

set(examples async_worker first_broker first_worker partitions redis_adapter stream_broker)
foreach(example IN LISTS examples)
  # Not jobstream_configure(), which would let them see the private headers.
  add_executable(${example} ${example}.cpp)
  set_target_properties(${example} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_options(${example} PRIVATE ${JOBSTREAM_WARNING_FLAGS})
  target_link_libraries(${example} PRIVATE jobstream::client)
endforeach()
target_link_libraries(redis_adapter PRIVATE PkgConfig::hiredis)

set(c_examples square_broker square_worker)
foreach(example IN LISTS c_examples)
  add_executable(${example} ${example}.c)
  target_compile_options(${example} PRIVATE ${c_warning_flags})
  target_link_libraries(${example} PRIVATE jobstream::c)
endforeach()
target_link_libraries(square_worker PRIVATE PkgConfig::msgpack)

add_custom_target(examples DEPENDS ${examples} ${c_examples})
