#include "sidecar/core/model/profile.hpp"

#include <algorithm>

namespace jobstream::core {

Profile::~Profile() { table_.table_.erase(this); }

std::optional<std::uint16_t> Profile::serves(std::string_view type, std::string_view tenant) const {
  if (type != job_type) return std::nullopt;
  if (properties.all_tenants) return 0;
  const auto& tenants = properties.tenants;
  const auto found = std::lower_bound(tenants.begin(), tenants.end(), tenant);
  if (found == tenants.end() || *found != tenant) return std::nullopt;
  return static_cast<std::uint16_t>(found - tenants.begin());
}

ProfileRef Profiles::intern(const codec::Registration& registration) {
  if (const auto found = table_.find(&registration); found != table_.end()) return found->second;
  ProfileRef profile(new Profile(registration, *this));
  table_.emplace(profile.get(), profile.get());
  return profile;
}

std::size_t Profiles::ByValue::operator()(const codec::Registration* registration) const {
  const Properties& properties = registration->properties;
  return absl::HashOf(registration->job_type, properties.lease.count(), properties.reclaim.count(),
                      properties.worker_name, properties.fetch_variables, properties.tenants);
}

}  // namespace jobstream::core
