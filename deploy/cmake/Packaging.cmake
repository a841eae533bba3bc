# What `cmake --install` and `cpack` give: the binary (component `runtime`) and the client library (`development`).

include(CMakePackageConfigHelpers)

if(JOBSTREAM_BUILD_SIDECAR)
  install(TARGETS jobstream COMPONENT runtime)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/jobstream)
foreach(library IN ITEMS client codec transport)
  set_target_properties(jobstream_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS jobstream_${library} EXPORT jobstreamTargets COMPONENT development)
endforeach()
install(DIRECTORY bus/include/ codec/include/ TYPE INCLUDE COMPONENT development)
install(EXPORT jobstreamTargets NAMESPACE jobstream:: DESTINATION ${package_dir} COMPONENT development)

configure_file(${CMAKE_CURRENT_LIST_DIR}/jobstreamConfig.cmake.in package/jobstreamConfig.cmake @ONLY)
write_basic_package_version_file(package/jobstreamConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir} COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The jobstream project")
set(CPACK_PACKAGE_DESCRIPTION "The jobstream command, and the static C++ client library for gateways and brokers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Only a machine that builds against the library needs these.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libzmq3-dev, pkg-config")
include(CPack)
