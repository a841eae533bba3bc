#include "sidecar/core/registry.hpp"

namespace jobstream::core {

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
    worker->seats.reserve(wanted.properties.tenants.size());
    for (const std::string& tenant : wanted.properties.tenants) {
      Queue& queue = backlog_.queue_for(*gateway.space, wanted.job_type, tenant);
      ++queue.seat_count;
      worker->seats.push_back({worker, &queue});
    }
    worker->next_tenant = 0;
    worker->type = worker->seats.front().queue->type;
    worker->stream = &stream_for(gateway, wanted, *worker->type);
    worker->stream->workers.push_back(*worker);
    ++gateway.space->worker_count;
  } else if (static_cast<const codec::Registration&>(*worker->stream->profile) != wanted) {
    throw Refusal(Code::worker_conflict,
                  "worker " + codec::quote(worker_id) +
                      " is registered with another job_type or other properties; remove it first");
  }
  worker->capacity = request.capacity;
  update_turn(*worker);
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
  update_turn(worker);
  worker.type = nullptr;
  worker.in_stream.unlink();
  --gateway.space->worker_count;
  if (stream.workers.empty()) {
    gateway.space->streams.erase(stream.number);
    gateway.streams.erase(stream.profile.get());
  }
  for (const Seat& seat : std::exchange(worker.seats, {})) {
    --seat.queue->seat_count;
    backlog_.release(*seat.queue);
  }
  erase_if_done(worker);
}

void Registry::erase_if_done(Worker& worker) {
  if (worker.stream != nullptr || worker.taken > 0) return;
  auto& workers = worker.gateway->workers;
  workers.erase(workers.find(worker.id));
  --worker_count_;
}

void Registry::subscribe(Gateway& gateway) {
  gateway.subscribed = true;
  for (Stream& stream : gateway.stream_order) {
    for (Worker& worker : stream.workers) update_turn(worker);
  }
}

void Registry::take_slot(Worker& worker, std::uint16_t tenant_index) {
  ++worker.taken;
  worker.next_tenant = tenant_index + 1U < worker.seats.size() ? static_cast<std::uint16_t>(tenant_index + 1U) : 0;
  update_turn(worker);
  if (!worker.in_turn.is_linked()) return;

  Seat& seat = worker.seats[tenant_index];
  seat.in_turn.unlink();
  seat.queue->ready.push_back(seat);
  worker.in_turn.unlink();
  worker.stream->ready.push_back(worker);
}

void Registry::revoke_slot(Worker& worker) {
  ++worker.revoked;
  update_turn(worker);
}

void Registry::free_slot(Worker& worker) {
  --worker.taken;
  update_turn(worker);
  erase_if_done(worker);
}

void Registry::update_turn(Worker& worker) {
  const bool ready = worker.stream != nullptr && worker.gateway->subscribed && worker.taken < worker.capacity;
  if (worker.type != nullptr) {
    JobType& type = *worker.type;
    type.free_slots -= std::exchange(worker.counted_free, ready ? worker.capacity - worker.taken : 0);
    type.free_slots += worker.counted_free;
    type.revoked_slots -= std::exchange(worker.counted_revoked, worker.stream != nullptr ? worker.revoked : 0);
    type.revoked_slots += worker.counted_revoked;
  }
  if (ready == worker.in_turn.is_linked()) return;
  if (!ready) {
    worker.in_turn.unlink();
    for (Seat& seat : worker.seats) seat.in_turn.unlink();
    return;
  }
  worker.stream->ready.push_back(worker);
  // Queues are served in the order they are stirred, so starting after the last tenant served makes tenants take turns.
  for (std::size_t step = 0; step < worker.seats.size(); ++step) {
    Seat& seat = worker.seats[(worker.next_tenant + step) % worker.seats.size()];
    seat.queue->ready.push_back(seat);
    backlog_.stir(*seat.queue);
  }
}

}  // namespace jobstream::core
