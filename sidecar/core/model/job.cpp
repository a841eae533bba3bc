#include "sidecar/core/model/job.hpp"

#include <algorithm>

namespace jobstream::core {

Pooled<Job> Job::make(Pool& pool, BrokerRecord& broker, codec::KeyView key, std::string_view headers,
                      std::string_view variables) {
  Pooled<Job> job = pool.make<Job>(key.text.size() + headers.size() + variables.size());
  job->broker_ = &broker;
  job->key_number_ = key.number;
  job->key_bytes_ = static_cast<std::uint8_t>(key.text.size());
  job->headers_bytes_ = static_cast<std::uint32_t>(headers.size());
  job->variables_bytes_ = static_cast<std::uint32_t>(variables.size());
  char* payload = reinterpret_cast<char*>(job.get() + 1);
  for (const auto part : {key.text, headers, variables}) payload = std::copy(part.begin(), part.end(), payload);
  return job;
}

}  // namespace jobstream::core
