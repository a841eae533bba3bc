// The C API's clients, as a test uses them.
#pragma once

#include "bus/zmq/descriptor.hpp"
#include "jobstream.h"
#include "tests/bus/live_rig.hpp"

namespace jobstream::test {

inline jobstream_bytes to_c(std::string_view text) { return {text.data(), text.size()}; }
inline std::string from_c(jobstream_bytes bytes) { return {bytes.data, bytes.data + bytes.size}; }
inline std::string json_in(jobstream_bytes bytes) { return Value(from_c(bytes)).to_json(); }

/// "ok", or the error's code, index and message.
inline std::string status_of(jobstream_error* error) {
  if (error == nullptr) return "ok";
  std::string text = std::string(error->code) + " at " + std::to_string(error->index) + ": " + error->message;
  jobstream_free(error);
  return text;
}

inline void must(jobstream_error* error) {
  if (const std::string status = status_of(error); status != "ok") throw std::runtime_error(status);
}

/// Skips events until one of this kind comes. It lasts until the next call.
template <class Client, class Event>
Event await_kind(Client* client, int fd, jobstream_error* (*poll)(Client*, Event*, size_t, size_t, size_t*),
                 std::uint64_t kind) {
  Event event{};
  while (event.kind != kind) {
    std::array ready{bus::readable(fd)};
    bus::poll_for(ready, 30s);
    if (ready[0].revents == 0) throw std::runtime_error("no event of kind " + std::to_string(kind) + " came");
    std::size_t count = 0;
    must(poll(client, &event, sizeof event, 1, &count));
  }
  return event;
}

struct CGateway {
  explicit CGateway(const jobstream_connection* connection = nullptr) {
    must(jobstream_gateway_new(connection, &handle));
  }
  CGateway(const CGateway&) = delete;
  CGateway& operator=(const CGateway&) = delete;
  ~CGateway() { jobstream_gateway_free(handle); }

  void serve(const std::string& endpoint, const jobstream_worker& worker) const {
    must(jobstream_gateway_add_worker(handle, &worker));
    must(jobstream_gateway_add_sidecar(handle, to_c(endpoint)));
  }
  jobstream_gateway_event await(std::uint64_t kind) const {  // NOLINT(modernize-use-nodiscard): it also waits
    return await_kind(handle, jobstream_gateway_fd(handle), jobstream_gateway_poll, kind);
  }
  void report(const jobstream_report& report) const { must(jobstream_gateway_report(handle, &report, 1)); }

  jobstream_gateway* handle = nullptr;
};

struct CBroker {
  CBroker(const std::string& endpoint, jobstream_broker_options options = {}, std::string_view name = "") {
    auto connection = jobstream_connection();
    connection.struct_size = sizeof connection;
    connection.name = to_c(name);
    options.struct_size = sizeof options;
    options.endpoint = to_c(endpoint);
    must(jobstream_broker_new(&connection, &options, &handle));
  }
  CBroker(const CBroker&) = delete;
  CBroker& operator=(const CBroker&) = delete;
  ~CBroker() { jobstream_broker_free(handle); }

  int offer(const jobstream_offer& offer) const {  // NOLINT(modernize-use-nodiscard): most are sure to be accepted
    std::uint8_t admission = UINT8_MAX;
    must(jobstream_broker_offer(handle, &offer, 1, &admission));
    return admission;
  }
  jobstream_broker_event await(std::uint64_t kind) const {  // NOLINT(modernize-use-nodiscard): it also waits
    return await_kind(handle, jobstream_broker_fd(handle), jobstream_broker_poll, kind);
  }

  jobstream_broker* handle = nullptr;
};

inline jobstream_worker c_worker(std::string_view job_type = "pay") {
  auto worker = jobstream_worker();
  worker.struct_size = sizeof worker;
  worker.id = worker.job_type = to_c(job_type);
  return worker;
}

inline jobstream_report c_report(std::uint64_t job, std::uint32_t action = JOBSTREAM_COMPLETE) {
  auto report = jobstream_report();
  report.struct_size = sizeof report;
  report.job = job;
  report.action = action;
  return report;
}

inline jobstream_offer c_offer(std::uint64_t key, std::string_view job_type = "pay") {
  auto offer = jobstream_offer();
  offer.struct_size = sizeof offer;
  offer.key.number = key;
  offer.job_type = to_c(job_type);
  return offer;
}

inline constexpr std::string_view n_is_7 = "\x81\xa1n\x07";

}  // namespace jobstream::test
