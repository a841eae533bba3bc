set(messages confirm control debug_events events evict find_job find_workers folded hello moves offer properties pull
  push reclaim replies reports request_body requests roster status workers)
list(TRANSFORM messages REPLACE ".+" "messages/\\0.cpp")

add_library(jobstream_codec STATIC ${messages}
  base/key.cpp base/text.cpp base/text_file.cpp base/text_reader.cpp
  msgpack/cursor.cpp msgpack/fields.cpp msgpack/json_reader.cpp msgpack/json_writer.cpp msgpack/value.cpp msgpack/variables.cpp)
# The messages share their headers, so they compile faster as one unit. The other files stay out of it, or the
# flattened item readers would inline the cursor's slow paths too.
set_source_files_properties(${messages} PROPERTIES UNITY_GROUP messages)
set_target_properties(jobstream_codec PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
jobstream_configure(jobstream_codec)
target_include_directories(jobstream_codec PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# RapidJSON 1.1 adds to a null pointer when it first grows a buffer, at which clang's sanitizer would stop the process.
set_source_files_properties(msgpack/json_reader.cpp msgpack/json_writer.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=pointer-overflow>)
