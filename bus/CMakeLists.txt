add_library(jobstream_transport STATIC
  transport/dialer.cpp transport/doorman.cpp transport/endpoint.cpp transport/keys.cpp transport/server_sockets.cpp
  transport/socket.cpp)
jobstream_configure(jobstream_transport)
target_link_libraries(jobstream_transport PUBLIC jobstream_codec PRIVATE PkgConfig::jobstream_zmq Threads::Threads)

add_library(jobstream_client STATIC
  recovery/broker_session.cpp recovery/gateway_session.cpp recovery/gateway_state.cpp recovery/session.cpp
  client/broker.cpp client/broker_engine.cpp client/gateway.cpp client/gateway_engine.cpp client/handler_pool.cpp
  client/io_loop.cpp client/operator_client.cpp client/socket_wire.cpp client/tap.cpp)
add_library(jobstream::client ALIAS jobstream_client)
jobstream_configure(jobstream_client)
jobstream_build_as_one_unit(jobstream_client)
target_include_directories(jobstream_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(jobstream_client PUBLIC jobstream_codec Threads::Threads PRIVATE jobstream_transport PkgConfig::jobstream_zmq)
