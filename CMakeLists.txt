cmake_minimum_required(VERSION 3.25)
project(jobstream VERSION 0.1.0 DESCRIPTION "A sidecar that pushes a broker's jobs to gateways" LANGUAGES CXX)

# A project that embeds this one gets the client library alone, and needs none of the server's dependencies.
option(JOBSTREAM_BUILD_SIDECAR "Build the jobstream binary" ${PROJECT_IS_TOP_LEVEL})
option(JOBSTREAM_BUILD_TESTS "Build the tests, the examples and the benchmark" OFF)
option(JOBSTREAM_BUILD_FUZZERS "Build the libFuzzer targets; needs clang" OFF)
option(JOBSTREAM_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

include(GNUInstallDirs)
include(deploy/cmake/Targets.cmake)

add_subdirectory(codec)
add_subdirectory(bus)
if(JOBSTREAM_BUILD_SIDECAR)
  add_subdirectory(sidecar)
endif()
if(JOBSTREAM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(deploy/cmake/Packaging.cmake)
endif()
