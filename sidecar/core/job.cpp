#include "sidecar/core/job.hpp"

#include <algorithm>

namespace jobstream::core {

Job::Ptr Job::make(const codec::OfferedJob& offer, Recycler& recycler) {
  void* memory = recycler.take(sizeof(Job) + offer.key.text.size() + offer.headers.size() + offer.variables.size());
  Ptr job(new (memory) Job);
  job->key_number = offer.key.number;
  job->headers_bytes = static_cast<std::uint32_t>(offer.headers.size());
  job->variables_bytes = static_cast<std::uint32_t>(offer.variables.size());
  job->key_bytes = static_cast<std::uint8_t>(offer.key.text.size());
  job->again = offer.again;
  job->targeted = offer.stream.has_value();
  char* payload = static_cast<char*>(memory) + sizeof(Job);
  for (const auto part : {offer.key.text, offer.headers, offer.variables})
    payload = std::copy(part.begin(), part.end(), payload);
  return job;
}

void Job::recycle(Ptr job, Recycler& recycler) {
  const std::size_t size_bytes = sizeof(Job) + job->cost_bytes() - overhead_bytes;
  job->~Job();
  recycler.give(job.release(), size_bytes);
}

void Job::Deleter::operator()(Job* job) const {
  job->~Job();
  ::operator delete(job);
}

}  // namespace jobstream::core
