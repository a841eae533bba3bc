#pragma once

#include "tests/bench/drivers/flags.hpp"

namespace bench {

void jobstream_producer(const Flags& flags);
void jobstream_worker(const Flags& flags);
void jobstream_holder(const Flags& flags);
void jobstream_payload(const Flags& flags);

void jobstream_counter(const Flags& flags);

void jobstream_filler(const Flags& flags);
void jobstream_drainer(const Flags& flags);

void jobstream_sleeper(const Flags& flags);
void jobstream_burster(const Flags& flags);
void jobstream_mover(const Flags& flags);

void nats_producer(const Flags& flags);
void nats_worker(const Flags& flags);
void jetstream_producer(const Flags& flags);
void jetstream_worker(const Flags& flags);

void redis_producer(const Flags& flags);
void redis_worker(const Flags& flags);

void relay_producer(const Flags& flags);
void relay_worker(const Flags& flags);
void relay_server(const Flags& flags);

}  // namespace bench
