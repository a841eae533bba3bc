add_library(jobstream_codec STATIC
  msgpack/cursor.cpp messages/events.cpp msgpack/fields.cpp msgpack/json_reader.cpp msgpack/json_writer.cpp base/key.cpp messages/push.cpp messages/reply_reader.cpp messages/reply_writer.cpp
  messages/request_writer.cpp messages/requests.cpp base/text.cpp base/text_decoder.cpp msgpack/value.cpp)
jobstream_configure(jobstream_codec)
target_include_directories(jobstream_codec PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(jobstream_codec PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
