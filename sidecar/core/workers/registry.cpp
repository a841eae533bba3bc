#include "sidecar/core/workers/registry.hpp"

namespace jobstream::core {
namespace {

void count_in_queues(const Worker& worker, bool entering) {
  const auto adjust = [entering](std::uint32_t& count) { entering ? ++count : --count; };
  for (const WorkerQueueLink& link : worker.queues) {
    adjust(link.queue->worker_count);
    if (worker.gateway->takes_jobs()) adjust(link.queue->available_worker_count);
    if (worker.gateway->is_cordoned) adjust(link.queue->cordoned_worker_count);
  }
}

}  // namespace

using codec::Code;
using codec::Refusal;

std::uint64_t Registry::add(Gateway& gateway, std::string_view worker_id, const codec::AddWorker& request) {
  const codec::Registration& wanted = request.registration;
  Worker* worker = find_in(gateway.workers, worker_id);
  if (worker == nullptr) {
    if (worker_count_ >= max_workers_) {
      throw Refusal(Code::limit_exceeded,
                    "the sidecar has its limit of " + std::to_string(max_workers_) + " workers; raise --max-workers");
    }
    auto made = std::make_unique<Worker>(Worker{.id = std::string(worker_id), .gateway = &gateway});
    worker = made.get();
    gateway.workers.emplace(worker->id, std::move(made));
    ++worker_count_;
  }

  if (worker->stream == nullptr) {
    const auto serve = [&](std::string_view tenant) {
      worker->queues.push_back({worker, &backlog_.queue_for(*gateway.space, wanted.job_type, tenant)});
    };
    worker->queues.reserve(wanted.properties.tenants.size());
    std::ranges::for_each(wanted.properties.tenants, serve);
    if (wanted.properties.all_tenants) serve(any_tenant);
    count_in_queues(*worker, true);
    worker->type = worker->queues.front().queue->type;
    worker->stream = &stream_for(gateway, wanted, *worker->type);
    worker->stream->workers.push_back(*worker);
    ++gateway.space->worker_count;
  } else if (static_cast<const codec::Registration&>(*worker->stream->profile) != wanted) {
    throw Refusal(Code::worker_conflict,
                  "worker " + codec::quote(worker_id) +
                      " is registered with another job_type or other properties; remove it first");
  }
  worker->reclaim_grows = request.reclaim_grows;
  set_capacity(*worker, request.capacity);
  return worker->stream->number;
}

Stream& Registry::stream_for(Gateway& gateway, const codec::Registration& registration, JobType& type) {
  const ProfileRef profile = profiles_.intern(registration);
  auto& stream = gateway.streams[profile.get()];
  if (!stream) {
    stream = std::make_unique<Stream>(Stream{next_stream_++, &gateway, profile});
    gateway.stream_order.push_back(*stream);
    type.streams.push_back(*stream);
    gateway.space->streams.emplace(stream->number, stream.get());
  }
  return *stream;
}

std::size_t Registry::remove(Gateway& gateway, std::string_view worker_id) {
  Worker* worker = find_in(gateway.workers, worker_id);
  if (worker == nullptr || worker->stream == nullptr) return 0;
  remove(*worker);
  return 1;
}

std::size_t Registry::remove_stream(Gateway& gateway, const codec::Registration& registration) {
  Stream* stream = find_in(gateway.streams, profiles_.intern(registration).get());
  return stream == nullptr ? 0 : remove(*stream);
}

std::size_t Registry::remove_all(Gateway& gateway) {
  std::size_t removed = 0;
  while (!gateway.stream_order.empty()) removed += remove(gateway.stream_order.front());
  return removed;
}

std::size_t Registry::remove(Stream& stream) {
  // The stream goes with its last worker, so it cannot be asked whether any are left.
  const std::size_t count = stream.workers.size();
  for (std::size_t left = count; left > 0; --left) remove(stream.workers.front());
  return count;
}

void Registry::remove(Worker& worker) {
  Gateway& gateway = *worker.gateway;
  Stream& stream = *std::exchange(worker.stream, nullptr);
  update_availability(worker);
  worker.type = nullptr;
  worker.in_stream.unlink();
  --gateway.space->worker_count;
  if (stream.workers.empty()) {
    gateway.space->streams.erase(stream.number);
    gateway.streams.erase(stream.profile.get());
  }
  count_in_queues(worker, false);
  for (const WorkerQueueLink& link : std::exchange(worker.queues, {})) backlog_.erase_if_unused(*link.queue);
  erase_if_unused(worker);
}

void Registry::erase_if_unused(Worker& worker) {
  if (worker.stream != nullptr || worker.taken_slots > 0) return;
  auto& workers = worker.gateway->workers;
  workers.erase(workers.find(worker.id));
  --worker_count_;
}

void Registry::set_standing(Gateway& gateway, bool subscribed, bool is_cordoned) {
  const auto for_each_worker = [&](auto action) {
    for (Stream& stream : gateway.stream_order) std::ranges::for_each(stream.workers, action);
  };
  for_each_worker([](const Worker& worker) { count_in_queues(worker, false); });
  gateway.subscribed = subscribed;
  gateway.is_cordoned = is_cordoned;
  for_each_worker([this](Worker& worker) {
    count_in_queues(worker, true);
    update_availability(worker);
  });
}

void Registry::set_capacity(Worker& worker, std::uint32_t capacity) {
  worker.capacity = capacity;
  update_availability(worker);
}

void Registry::take_slot(Worker& worker, std::uint16_t tenant_index) {
  ++worker.taken_slots;
  worker.turn = ++last_turn_;
  update_availability(worker);
  if (!worker.in_free_workers.is_linked()) return;

  WorkerQueueLink& link = worker.queues[tenant_index];
  link.in_free_workers.unlink();
  link.queue->free_workers.push_back(link);
  worker.in_free_workers.unlink();
  worker.stream->free_workers.push_back(worker);
}

void Registry::revoke_slot(Worker& worker) {
  ++worker.revoked_slots;
  update_availability(worker);
}

void Registry::free_slot(Worker& worker, bool was_revoked) {
  if (was_revoked) --worker.revoked_slots;
  --worker.taken_slots;
  update_availability(worker);
  erase_if_unused(worker);
}

void Registry::rest(Stream& stream, std::uint32_t bounces, Instant now) {
  resting_.place(stream, back_off::end_of_rest(stream.rests_until, bounces, now));
}

void Registry::end_rests(Instant now) {
  while (next_rest_end() <= now) {
    Stream& stream = resting_.front();
    resting_.remove(stream);
    for (const WorkerQueueLink& link : stream.workers.front().queues) backlog_.mark_dispatchable(*link.queue);
  }
}

void Registry::update_availability(Worker& worker) {
  const bool is_free = worker.stream != nullptr && worker.gateway->takes_jobs() && worker.taken_slots < worker.capacity;
  if (worker.type != nullptr) {
    JobType& type = *worker.type;
    type.free_slots -= std::exchange(worker.counted_free_slots, is_free ? worker.capacity - worker.taken_slots : 0);
    type.free_slots += worker.counted_free_slots;
    type.revoked_slots -=
        std::exchange(worker.counted_revoked_slots, worker.stream != nullptr ? worker.revoked_slots : 0);
    type.revoked_slots += worker.counted_revoked_slots;
  }
  if (is_free == worker.in_free_workers.is_linked()) return;
  if (!is_free) {
    worker.in_free_workers.unlink();
    for (WorkerQueueLink& link : worker.queues) link.in_free_workers.unlink();
    return;
  }
  worker.stream->free_workers.push_back(worker);
  worker.turn = ++last_turn_;
  for (WorkerQueueLink& link : worker.queues) {
    link.queue->free_workers.push_back(link);
    backlog_.mark_dispatchable(*link.queue);
  }
}

}  // namespace jobstream::core
