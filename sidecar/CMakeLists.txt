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

set(commands activate cancel completion cordon demo drain evict job keygen limit pause serve status tap work)
list(TRANSFORM commands REPLACE ".+" "cli/commands/\\0.cpp")
# Every file that includes CLI11 is in this one unit, because CLI11 takes long to compile, and longer to optimise.
add_executable(jobstream
  cli/controls.cpp cli/main.cpp cli/options.cpp cli/sidecars.cpp cli/startup.cpp ${commands})
jobstream_configure(jobstream)
jobstream_build_as_one_unit(jobstream)
target_compile_options(jobstream PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_target_properties(jobstream PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(jobstream PRIVATE
  jobstream_activator jobstream_cli jobstream_runner jobstream_server absl::strings CLI11::CLI11)
target_link_options(jobstream PRIVATE LINKER:--as-needed)

# The binary writes its own completion scripts, so a cross build has none.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET jobstream POST_BUILD
    COMMAND jobstream completion bash > jobstream.bash
    COMMAND jobstream completion zsh > _jobstream
    BYPRODUCTS jobstream.bash _jobstream)
endif()
