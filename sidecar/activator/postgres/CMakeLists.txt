pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq>=14)

# The files in each numbered folder become one string of migrations.inc.
file(GLOB versions CONFIGURE_DEPENDS migrations/*)
set(migrations "")
foreach(version IN LISTS versions)
  file(GLOB scripts CONFIGURE_DEPENDS ${version}/*.sql)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
  foreach(script IN LISTS scripts)
    file(READ ${script} sql)
    string(APPEND migrations "R\"sql(${sql})sql\"\n")
  endforeach()
  string(APPEND migrations ",\n")
endforeach()
file(CONFIGURE OUTPUT generated/migrations.inc CONTENT "@migrations@" @ONLY)

# What decides without I/O. The unit tests link only this.
add_library(jobstream_postgres_core STATIC lane.cpp read_ahead.cpp verdict.cpp)
jobstream_configure(jobstream_postgres_core)
jobstream_build_as_one_unit(jobstream_postgres_core)
target_link_libraries(jobstream_postgres_core PUBLIC jobstream_client PRIVATE absl::strings)

add_library(jobstream_postgres STATIC
  database.cpp housekeeper.cpp job_feed.cpp lease_keeper.cpp partition.cpp pod.cpp reader.cpp routes.cpp schema.cpp
  sidecar_watch.cpp stored_controls.cpp writer.cpp)
jobstream_configure(jobstream_postgres)
jobstream_build_as_one_unit(jobstream_postgres)
target_include_directories(jobstream_postgres PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(jobstream_postgres
  PUBLIC jobstream_postgres_core jobstream_server PkgConfig::libpq PRIVATE absl::cleanup absl::strings)
