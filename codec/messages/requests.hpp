// What peers ask of a sidecar. The views point into the request's bytes.
#pragma once

#include <span>
#include <variant>

#include "codec/messages/protocol.hpp"
#include "codec/msgpack/fields.hpp"
#include "jobstream/properties.hpp"

namespace jobstream::codec {

/// As many as a processor can usefully be loading at once.
inline constexpr std::size_t items_per_stretch = 32;

/// A request's list, checked whole before any of it is used. Decoded items are up to 24 times the size of their
/// bytes, so only the first few thousand are stored, and the rest are decoded again on the way.
template <class Item>
class List {
 public:
  using ReadItem = Item (*)(Cursor&);

  List() = default;
  List(Cursor& cursor, std::string_view field, ReadItem read_item) : read_item_(read_item) {
    const auto count = cursor.enter_array();
    if (!count) reject_field(field, "an array");
    stored_.reserve(std::min<std::size_t>(*count, max_stored_items));
    try {
      for (; size_ < *count && size_ < max_stored_items; ++size_) stored_.push_back(read_item(cursor));
      const char* rest = cursor.position();
      for (; size_ < *count; ++size_) read_item(cursor);
      rest_ = cursor.since(rest);
    } catch (const Refusal& refusal) {
      throw Refusal(refusal.code(), std::string(field) + '[' + std::to_string(size_) + "]: " + refusal.what());
    }
    cursor.leave();
  }

  [[nodiscard]] std::size_t size() const { return size_; }

  /// `look_ahead` sees each stretch of items just before they are visited.
  template <class Visit, class LookAhead>
  void for_each(Visit&& visit, LookAhead&& look_ahead) const {
    for (std::span<const Item> left = stored_; !left.empty();) {
      const auto stretch = left.first(std::min(left.size(), items_per_stretch));
      if (stretch.size() > 1) look_ahead(stretch);
      for (const Item& item : stretch) visit(item);
      left = left.subspan(stretch.size());
    }
    for (Cursor cursor(rest_, max_request_depth); !cursor.at_end();) visit(read_item_(cursor));
  }

  template <class Visit>
  void for_each(Visit&& visit) const {
    for_each(visit, [](std::span<const Item> /*stretch*/) {});
  }

 private:
  static constexpr std::size_t max_stored_items = 8192;

  std::vector<Item> stored_;
  std::string_view rest_;
  std::size_t size_ = 0;
  ReadItem read_item_ = nullptr;
};

struct Hello {
  Role role = Role::gateway;
  std::string_view name{};
  std::string_view space = default_namespace;
  std::optional<Millis> session_timeout{};
  bool create = false;
  bool progress = false;
  bool list_remembered = false;
};

/// A job type with properties in their normal form: sets sorted, and the default tenant spelt out.
struct Registration {
  std::string job_type;
  Properties properties;

  friend bool operator==(const Registration&, const Registration&) = default;
};

struct AddWorker {
  std::optional<std::string_view> gateway{};
  Registration registration{};
  std::uint32_t capacity = default_capacity;
};

/// Serves remove_worker and remove_workers.
struct RemoveWorker {
  std::optional<std::string_view> gateway;
  std::optional<Registration> stream;
};

/// An item of complete, fail, release or extend.
struct Report {
  std::uint64_t lease = 0;
  std::string_view variables{};  // empty if absent
  std::string_view error{};
  std::optional<std::string_view> code{};
  std::optional<std::uint64_t> retry_after_ms{};
  Millis extension{};
  std::size_t encoded_bytes = 0;
};

struct Claim {
  std::string_view broker;
  KeyView key;
  std::optional<Millis> lease;
  RunId run = unknown_run;
};

struct OfferedJob {
  KeyView key{};
  std::string_view job_type{};
  std::string_view tenant = default_tenant;
  std::string_view headers = empty_map;
  std::string_view variables = empty_map;
  std::optional<std::uint64_t> stream{};
  bool again = false;
  RunId run = unknown_run;
  /// Without the `run` field, which is not the application's and so does not count towards its limit.
  std::size_t encoded_bytes = 0;
};

struct FindWorkers {
  std::string_view job_type;
  std::optional<std::string_view> tenant;
};

struct FindJob {
  KeyView key;
};

struct Evict {
  std::string_view gateway;
  std::optional<std::string_view> epoch;
};

struct Request {
  Op op = Op::unknown;
  std::optional<std::uint64_t> id;
  std::optional<std::string_view> session;
  /// The alternative that belongs to `op`, unless the request is refused.
  std::variant<std::monostate, Hello, AddWorker, RemoveWorker, List<Report>, List<Claim>, List<OfferedJob>,
               List<KeyView>, FindWorkers, FindJob, Evict>
      arguments;
  /// What is wrong with it. The first three fields are filled in all the same, as far as they can be read.
  std::optional<Refusal> refusal;
};

Request read_request(std::string_view body);

/// Sorts the sets, drops their repeats and names the default tenant.
void normalize(Properties& properties);

}  // namespace jobstream::codec
