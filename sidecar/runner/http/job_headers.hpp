// The HTTP headers that tell a service of its job. They are all printable ASCII, whatever the job holds.
#pragma once

#include "jobstream/gateway.hpp"
#include "sidecar/runner/http/header_list.hpp"

namespace jobstream::runner {

/// Throws std::length_error if the job's own headers are too large.
void add_job_headers(const Job& job, HeaderList& headers);

/// Whether add_job_headers() may add a header of this name.
bool is_job_header(std::string_view name);

}  // namespace jobstream::runner
