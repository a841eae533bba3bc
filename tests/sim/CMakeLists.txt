add_library(jobstream_audit STATIC audit.cpp)
jobstream_configure(jobstream_audit)
target_link_libraries(jobstream_audit PUBLIC jobstream_server)

add_executable(simulate
  broker.cpp faults.cpp gateway.cpp main.cpp network.cpp referee.cpp sidecar.cpp simulation.cpp steering_referee.cpp)
jobstream_configure(simulate)
set_target_properties(simulate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(simulate PRIVATE jobstream_audit jobstream_client)
