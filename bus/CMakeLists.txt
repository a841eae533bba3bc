add_subdirectory(zmq)

add_library(jobstream_client STATIC
  session/session.cpp
  broker/broker_session.cpp broker/broker_steering.cpp broker/control_table.cpp broker/offer_table.cpp
  gateway/cluster.cpp gateway/gateway_state.cpp gateway/input_copier.cpp gateway/kept_results.cpp
  gateway/link_requests.cpp gateway/pulls.cpp gateway/sidecar_link.cpp gateway/task_table.cpp gateway/workers.cpp
  runtime/broker.cpp runtime/broker_callbacks.cpp runtime/broker_engine.cpp runtime/broker_loop.cpp
  runtime/client_context.cpp runtime/gateway.cpp
  runtime/gateway_callbacks.cpp runtime/gateway_engine.cpp runtime/handler_pool.cpp runtime/io_loop.cpp
  runtime/notice_printer.cpp runtime/operator_client.cpp runtime/shared_connection.cpp runtime/socket_wire.cpp runtime/tap.cpp)
add_library(jobstream::client ALIAS jobstream_client)
jobstream_configure(jobstream_client)
jobstream_build_as_one_unit(jobstream_client)
target_include_directories(jobstream_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(jobstream_client PUBLIC jobstream_codec Threads::Threads PRIVATE jobstream_transport PkgConfig::jobstream_zmq)

add_subdirectory(c)
add_subdirectory(python)
