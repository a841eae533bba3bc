#pragma once

#include <absl/container/flat_hash_map.h>

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include "codec/messages/requests.hpp"

namespace jobstream::core {

class Profiles;

/// A job type with activation properties. Equal ones are one object, which a lease or a result keeps alive after
/// its worker has gone.
class Profile : public codec::Registration, public boost::intrusive_ref_counter<Profile, boost::thread_unsafe_counter> {
 public:
  Profile(const codec::Registration& registration, Profiles& table) : Registration(registration), table_(table) {}
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  /// The tenant's index in `properties.tenants`, or 0 with all tenants, if workers of this profile take such jobs.
  [[nodiscard]] std::optional<std::uint16_t> serves(std::string_view type, std::string_view tenant) const;

 private:
  Profiles& table_;
};

using ProfileRef = boost::intrusive_ptr<const Profile>;

/// Which run a lease or a result belongs to, and the worker that has or had it. It decides which later offer they
/// answer.
struct Provenance {
  /// Empty if the worker serves all tenants.
  [[nodiscard]] std::string_view tenant() const {
    return profile->properties.all_tenants ? std::string_view() : profile->properties.tenants[tenant_index];
  }

  ProfileRef profile;
  codec::RunId run = codec::unknown_run;
  std::uint32_t attempt = 0;
  std::uint16_t tenant_index = 0;
};

/// Makes sure that equal profiles are one object.
class Profiles {
 public:
  ProfileRef intern(const codec::Registration& registration);

 private:
  friend class Profile;

  struct ByValue {
    std::size_t operator()(const codec::Registration* registration) const;
    bool operator()(const codec::Registration* left, const codec::Registration* right) const { return *left == *right; }
  };

  absl::flat_hash_map<const codec::Registration*, const Profile*, ByValue, ByValue> table_;
};

}  // namespace jobstream::core
