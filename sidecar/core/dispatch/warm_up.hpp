// Loads into the cache what a stretch of a request's items is about to touch. It follows one pointer at a time for the
// whole stretch, so that the waits overlap. Without it the core does the same, more slowly.
#pragma once

#include "sidecar/core/model/namespace.hpp"

namespace jobstream::core {

void warm_up(const Broker& broker, std::span<const codec::OfferedJob> offers);
void warm_up(const Gateway& gateway, std::span<const codec::Report> reports);
/// For the jobs and queues that come after this queue's first job. Each pointer is followed one push after the last.
void warm_up(const Queue& queue);

}  // namespace jobstream::core
