#include "sidecar/core/job.hpp"

#include <algorithm>

namespace jobstream::core {

Job::Ptr Job::make(const codec::OfferedJob& offer) {
  void* memory = ::operator new(sizeof(Job) + offer.key.text.size() + offer.headers.size() + offer.variables.size());
  Ptr job(new (memory) Job{.key_number = offer.key.number,
                           .headers_bytes = static_cast<std::uint32_t>(offer.headers.size()),
                           .variables_bytes = static_cast<std::uint32_t>(offer.variables.size()),
                           .key_bytes = static_cast<std::uint8_t>(offer.key.text.size()),
                           .again = offer.again,
                           .targeted = offer.stream.has_value()});
  char* payload = static_cast<char*>(memory) + sizeof(Job);
  for (const auto part : {offer.key.text, offer.headers, offer.variables})
    payload = std::copy(part.begin(), part.end(), payload);
  return job;
}

void Job::Deleter::operator()(Job* job) const {
  job->~Job();
  ::operator delete(job);
}

}  // namespace jobstream::core
