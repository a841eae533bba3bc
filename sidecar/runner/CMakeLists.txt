add_library(jobstream_runner STATIC
  environment.cpp execution.cpp family.cpp job_runner.cpp outcome.cpp process.cpp program.cpp progress.cpp
  resources.cpp)
jobstream_configure(jobstream_runner)
jobstream_build_as_one_unit(jobstream_runner)
target_link_libraries(jobstream_runner PUBLIC jobstream_client PRIVATE absl::strings)
