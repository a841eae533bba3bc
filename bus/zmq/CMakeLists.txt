add_library(jobstream_transport STATIC
  dialer.cpp listener.cpp endpoint.cpp greeting.cpp keys.cpp mechanism_probe.cpp name_watcher.cpp poller.cpp
  server_sockets.cpp socket.cpp socket_file.cpp stall_watch.cpp tcp_silence.cpp)
jobstream_configure(jobstream_transport)
target_link_libraries(jobstream_transport PUBLIC jobstream_codec PRIVATE PkgConfig::jobstream_zmq Threads::Threads)
