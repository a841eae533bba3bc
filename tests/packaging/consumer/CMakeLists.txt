# A project from outside. The test copies the first worker and the first broker beside this file.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(DEFINED JOBSTREAM_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(jobstream GIT_REPOSITORY ${JOBSTREAM_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(jobstream)
else()
  find_package(jobstream 0.1 REQUIRED)
endif()

foreach(program IN ITEMS first_worker first_broker)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE jobstream::client)
endforeach()
