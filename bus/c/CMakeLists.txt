add_library(jobstream_c SHARED broker.cpp broker_inbox.cpp conversions.cpp errors.cpp gateway.cpp)
add_library(jobstream::c ALIAS jobstream_c)
jobstream_configure(jobstream_c)
jobstream_build_as_one_unit(jobstream_c)
set_target_properties(jobstream_c PROPERTIES
  OUTPUT_NAME jobstream VERSION ${PROJECT_VERSION} SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  # Its users need no C++.
  INTERFACE_COMPILE_FEATURES "")
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(jobstream_c PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
target_compile_definitions(jobstream_c PRIVATE JOBSTREAM_VERSION="${PROJECT_VERSION}")
target_compile_options(jobstream_c PRIVATE -fno-semantic-interposition)
target_include_directories(jobstream_c INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/bus/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(jobstream_c PRIVATE jobstream_client jobstream_transport PkgConfig::jobstream_zmq)
target_link_options(jobstream_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
