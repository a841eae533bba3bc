// Loads into the cache what a batch is about to touch, one link of the chain at a time for the whole batch, so that
// the waits overlap. It changes nothing: without it the core does the same, more slowly.
#pragma once

#include "sidecar/core/model.hpp"

namespace jobstream::core {

void warm_up(const Broker& broker, std::span<const codec::OfferedJob> offers);
void warm_up(const Gateway& gateway, std::span<const codec::Report> reports);

}  // namespace jobstream::core
