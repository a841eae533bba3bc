pkg_check_modules(bench_peers REQUIRED IMPORTED_TARGET libnats hiredis)

add_executable(jobstream-bench
  drivers/flags.cpp drivers/load.cpp drivers/main.cpp drivers/payload.cpp drivers/process.cpp drivers/tally.cpp
  drivers/cluster.cpp drivers/counter.cpp drivers/drain.cpp drivers/jobstream.cpp drivers/nats.cpp drivers/redis.cpp
  drivers/relay.cpp)
jobstream_configure(jobstream-bench)
set_target_properties(jobstream-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(jobstream-bench PRIVATE jobstream::client PkgConfig::jobstream_zmq PkgConfig::bench_peers)
