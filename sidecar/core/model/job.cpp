#include "sidecar/core/model/job.hpp"

#include <algorithm>

namespace jobstream::core {

Job::Ptr Job::make(BrokerRecord& broker, codec::KeyView key, std::string_view headers, std::string_view variables) {
  void* memory = ::operator new(sizeof(Job) + key.text.size() + headers.size() + variables.size());
  Ptr job(new (memory) Job);
  job->broker_ = &broker;
  job->key_number_ = key.number;
  job->key_bytes_ = static_cast<std::uint8_t>(key.text.size());
  job->headers_bytes_ = static_cast<std::uint32_t>(headers.size());
  job->variables_bytes_ = static_cast<std::uint32_t>(variables.size());
  char* payload = static_cast<char*>(memory) + sizeof(Job);
  for (const auto part : {key.text, headers, variables}) payload = std::copy(part.begin(), part.end(), payload);
  return job;
}

void Job::Deleter::operator()(Job* job) const {
  job->~Job();
  ::operator delete(job);
}

}  // namespace jobstream::core
