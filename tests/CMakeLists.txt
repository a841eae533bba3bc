find_package(Boost REQUIRED COMPONENTS unit_test_framework)
find_package(fmt REQUIRED)

add_subdirectory(sim)
add_subdirectory(fuzz)
add_subdirectory(bench)
add_subdirectory(${PROJECT_SOURCE_DIR}/docs/examples ${PROJECT_BINARY_DIR}/examples)

add_executable(unit_tests
  main.cpp
  codec/messages_test.cpp codec/property_test.cpp codec/value_test.cpp
  bus/broker_test.cpp bus/gateway_test.cpp bus/sockets_test.cpp
  sidecar/core_rig.cpp sidecar/dispatch_test.cpp sidecar/input_test.cpp sidecar/limits_test.cpp
  sidecar/restarts_test.cpp)
jobstream_configure(unit_tests)
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Optimising Boost.Test's macros takes far longer than running the tests.
target_compile_options(unit_tests PRIVATE -O0)
target_compile_definitions(unit_tests PRIVATE FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds")
target_link_libraries(unit_tests PRIVATE jobstream_fuzz_targets Boost::unit_test_framework)

add_test(NAME unit_tests COMMAND unit_tests)
add_test(NAME simulation COMMAND simulate 1 20)

add_executable(chaos_gateway chaos/gateway.cpp)
jobstream_configure(chaos_gateway)
set_target_properties(chaos_gateway PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(chaos_gateway PRIVATE jobstream::client)

add_library(slow_lookup MODULE e2e/slow_lookup.cpp)
jobstream_configure(slow_lookup)
