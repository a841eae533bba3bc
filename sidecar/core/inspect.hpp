// Read-only answers about a namespace.
#pragma once

#include "codec/replies.hpp"
#include "sidecar/core/clock.hpp"
#include "sidecar/core/model.hpp"

namespace jobstream::core {

std::vector<codec::StreamView> find_workers(const Namespace& space, const codec::FindWorkers& query);
std::vector<codec::JobView> find_jobs(const Namespace& space, codec::KeyView key, const Clock& clock);
codec::StatusView status_of(const Namespace& space, const Clock& clock);
NamespaceSample sample_of(const Namespace& space, const Clock& clock);

}  // namespace jobstream::core
