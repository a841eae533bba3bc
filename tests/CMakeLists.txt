enable_language(C)
# Leaves out the warnings that only C++ has.
set(c_warning_flags ${JOBSTREAM_WARNING_FLAGS})
list(REMOVE_ITEM c_warning_flags -Wnon-virtual-dtor)

find_package(Boost REQUIRED COMPONENTS unit_test_framework)
find_package(fmt REQUIRED)

add_subdirectory(sim)
add_subdirectory(fuzz)
add_subdirectory(bench)
add_subdirectory(${PROJECT_SOURCE_DIR}/docs/examples ${PROJECT_BINARY_DIR}/examples)

# The simulation checks the assertions in its own code, and in the headers that it compiles, in every build type.
target_compile_options(simulate PRIVATE -UNDEBUG -D_GLIBCXX_ASSERTIONS)
jobstream_build_as_one_unit(simulate)

# Compiles the Boost.Test suites in a folder. Their time goes into the headers, so they are one unit.
function(jobstream_add_suites folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${folder}_suites OBJECT ${sources})
  jobstream_configure(${folder}_suites)
  jobstream_build_as_one_unit(${folder}_suites)
  # Optimising Boost.Test's macros takes far longer than running the tests.
  target_compile_options(${folder}_suites PRIVATE -O0)
  target_link_libraries(${folder}_suites PUBLIC Boost::unit_test_framework ${ARGN})
endfunction()

jobstream_add_suites(codec jobstream_fuzz_targets)
jobstream_add_suites(bus jobstream_c jobstream_client jobstream_server)
jobstream_add_suites(sidecar jobstream_fuzz_targets jobstream_postgres_core jobstream_runner)
target_compile_definitions(codec_suites PRIVATE FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds")

add_executable(unit_tests main.cpp)
target_link_libraries(unit_tests PRIVATE codec_suites bus_suites sidecar_suites)
# The suites with threads, for a ThreadSanitizer build that leaves out the commands and the simulation.
add_executable(client_tests EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(client_tests PRIVATE bus_suites)
foreach(program IN ITEMS unit_tests client_tests)
  jobstream_configure(${program})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

add_test(NAME unit_tests COMMAND unit_tests)
add_test(NAME simulation COMMAND simulate 1 20)

add_executable(chaos_gateway chaos/gateway.cpp)
jobstream_configure(chaos_gateway)
set_target_properties(chaos_gateway PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(chaos_gateway PRIVATE jobstream::client)

add_executable(cpp_driver faults/driver.cpp)
jobstream_configure(cpp_driver)
target_link_libraries(cpp_driver PRIVATE jobstream::client)
add_executable(c_driver faults/driver.c)
target_compile_options(c_driver PRIVATE ${c_warning_flags})
target_link_libraries(c_driver PRIVATE jobstream::c)

foreach(preload IN ITEMS fake_no_ipv6 fake_resolver fake_slow_disk)
  add_library(${preload} MODULE e2e/${preload}.cpp)
  jobstream_configure(${preload})
endforeach()
