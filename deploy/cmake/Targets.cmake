# What every target of the project shares.

find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(jobstream_zmq REQUIRED IMPORTED_TARGET GLOBAL libzmq>=4.3)
# These are headers alone, so the installed library does not depend on them. Their CMake packages are not used:
# msgpack's, RapidJSON's and utfcpp's change their names or targets between releases, and cppzmq's defines a global
# `libzmq` target that could clash with an embedding project's.
find_path(JOBSTREAM_MSGPACK_INCLUDE_DIR msgpack.hpp REQUIRED)
find_path(JOBSTREAM_CPPZMQ_INCLUDE_DIR zmq.hpp REQUIRED)
find_path(JOBSTREAM_RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)
find_path(JOBSTREAM_UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

set(JOBSTREAM_WARNING_FLAGS -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wnon-virtual-dtor
  $<$<BOOL:${JOBSTREAM_WARNINGS_AS_ERRORS}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  # At -O3 it sees overlapping copies inside its own std::string (GCC bug 105329).
  list(APPEND JOBSTREAM_WARNING_FLAGS -Wno-restrict)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # GCC clears a record of over 80 bytes with `rep stos`, whose start-up is slow, and each job makes several of those.
  set(JOBSTREAM_TUNING_FLAGS -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign)
endif()

function(jobstream_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "STATIC_LIBRARY")
    # Users may link the client library into a shared one.
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  endif()
  # All alike, so that clangd can borrow any file's flags for one inside a unity build.
  target_include_directories(${target} PRIVATE
    ${jobstream_SOURCE_DIR} ${jobstream_SOURCE_DIR}/codec/include ${jobstream_SOURCE_DIR}/bus/include)
  target_include_directories(${target} SYSTEM PRIVATE
    ${Boost_INCLUDE_DIRS} ${JOBSTREAM_MSGPACK_INCLUDE_DIR} ${JOBSTREAM_CPPZMQ_INCLUDE_DIR}
    ${JOBSTREAM_RAPIDJSON_INCLUDE_DIR} ${JOBSTREAM_UTFCPP_INCLUDE_DIR})
  target_compile_definitions(${target} PRIVATE MSGPACK_NO_BOOST)
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
    # It turns the pools off. Compilers do not agree on a macro for every sanitizer.
    target_compile_definitions(${target} PRIVATE JOBSTREAM_SANITIZED)
  endif()
  target_compile_options(${target} PRIVATE ${JOBSTREAM_WARNING_FLAGS} ${JOBSTREAM_TUNING_FLAGS})
endfunction()

# The many small steps of a job then inline into each other, and it compiles faster too.
function(jobstream_build_as_one_unit target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()
