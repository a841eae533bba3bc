find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(activator)
add_subdirectory(runner)

add_library(jobstream_cli STATIC
  cli/job_story.cpp cli/settings.cpp cli/signals.cpp cli/status_tables.cpp cli/table.cpp cli/terminal.cpp cli/totals.cpp
  cli/units.cpp)
jobstream_configure(jobstream_cli)
jobstream_build_as_one_unit(jobstream_cli)
target_link_libraries(jobstream_cli PUBLIC jobstream_codec PRIVATE absl::strings absl::time fmt::fmt Threads::Threads)

# Every file of a program that includes CLI11 is in one unit, because CLI11 takes long to compile, and longer to optimise.
function(jobstream_add_program name)
  add_executable(${name} cli/monitoring.cpp cli/options.cpp cli/program.cpp cli/startup.cpp ${ARGN})
  jobstream_configure(${name})
  jobstream_build_as_one_unit(${name})
  target_compile_options(${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE jobstream_cli jobstream_runner jobstream_server absl::strings CLI11::CLI11)
  target_link_options(${name} PRIVATE LINKER:--as-needed)
endfunction()

set(commands activate cancel completion cordon demo drain evict job keygen limit pause serve status tap work)
list(TRANSFORM commands REPLACE ".+" "cli/commands/\\0.cpp")
jobstream_add_program(jobstream cli/controls.cpp cli/main.cpp cli/sidecars.cpp ${commands})
target_link_libraries(jobstream PRIVATE jobstream_activator)

jobstream_add_program(jobstream-postgres cli/postgres/main.cpp cli/postgres/migrate.cpp cli/postgres/run.cpp)
target_link_libraries(jobstream-postgres PRIVATE jobstream_postgres)

# The binary writes its own completion scripts, so a cross build has none.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET jobstream POST_BUILD
    COMMAND jobstream completion bash > jobstream.bash
    COMMAND jobstream completion zsh > _jobstream
    BYPRODUCTS jobstream.bash _jobstream)
endif()
