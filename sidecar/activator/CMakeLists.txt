add_library(jobstream_activator STATIC activator.cpp job_file.cpp lanes.cpp outcome_spool.cpp page_queue.cpp)
jobstream_configure(jobstream_activator)
target_link_libraries(jobstream_activator PUBLIC jobstream_client)

add_subdirectory(postgres)
