# What `cmake --install` and `cpack` give: the two binaries and shell completion (component `runtime`), and the client
# libraries (`development`).

include(CMakePackageConfigHelpers)

if(JOBSTREAM_BUILD_SIDECAR)
  install(TARGETS jobstream jobstream-postgres COMPONENT runtime)
  # Building the target `jobstream` alone is enough for an install.
  add_dependencies(jobstream jobstream_c jobstream-postgres)
endif()
if(JOBSTREAM_BUILD_SIDECAR AND NOT CMAKE_CROSSCOMPILING)
  install(FILES ${PROJECT_BINARY_DIR}/sidecar/jobstream.bash RENAME jobstream
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT runtime)
  # Under /usr, Debian's zsh reads another folder than the usual one. The prefix is not final until the install.
  install(CODE [[
    set(zsh_folder site-functions)
    if(CMAKE_INSTALL_PREFIX MATCHES "/usr$" AND EXISTS /etc/debian_version)
      set(zsh_folder vendor-completions)
    endif()]] COMPONENT runtime)
  install(FILES ${PROJECT_BINARY_DIR}/sidecar/_jobstream
    DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder}" COMPONENT runtime)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/jobstream)
foreach(library IN ITEMS c client codec transport)
  set_target_properties(jobstream_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS jobstream_${library} EXPORT jobstreamTargets COMPONENT development)
endforeach()
install(DIRECTORY bus/include/ codec/include/ TYPE INCLUDE COMPONENT development)
install(EXPORT jobstreamTargets NAMESPACE jobstream:: DESTINATION ${package_dir} COMPONENT development)

configure_file(${CMAKE_CURRENT_LIST_DIR}/jobstreamConfig.cmake.in package/jobstreamConfig.cmake @ONLY)
write_basic_package_version_file(package/jobstreamConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir} COMPONENT development)

# Its paths start at the file itself, so that an installed tree can be moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
  OUTPUT_VARIABLE includedir_from_libdir)
configure_file(${CMAKE_CURRENT_LIST_DIR}/jobstream.pc.in jobstream.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/jobstream.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The jobstream project")
set(CPACK_PACKAGE_DESCRIPTION
  "The jobstream command, its durable broker for PostgreSQL, and the C and C++ client libraries for gateways and brokers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# `work --url` loads it, so the binary does not name it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libcurl4)
# With this the package runs ldconfig.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# Only a machine that builds against the library needs these.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libzmq3-dev, pkg-config")
include(CPack)
