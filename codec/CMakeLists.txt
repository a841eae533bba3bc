add_library(jobstream_codec STATIC
  cursor.cpp events.cpp fields.cpp json_reader.cpp json_writer.cpp key.cpp push.cpp reply_reader.cpp reply_writer.cpp
  request_writer.cpp requests.cpp text.cpp text_decoder.cpp value.cpp)
jobstream_configure(jobstream_codec)
target_include_directories(jobstream_codec PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(jobstream_codec PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
