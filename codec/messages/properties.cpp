#include "codec/messages/properties.hpp"

#include <algorithm>
#include <set>

#include "codec/msgpack/fields.hpp"

namespace jobstream::codec {
namespace {

std::vector<std::string> read_label_set(Cursor& cursor, std::string_view field, std::size_t max_size) {
  std::set<std::string_view> labels;
  read_items(cursor, field, [&] {
    labels.insert(read_label(cursor, field));
    if (labels.size() > max_size) {
      throw Refusal(Code::limit_exceeded,
                    std::string(field) + " has more than the protocol's " + std::to_string(max_size) + " entries");
    }
  });
  return {labels.begin(), labels.end()};
}

std::vector<std::string> strings_of(Value array) {
  std::vector<std::string> strings;
  for (const Value item : array.items()) strings.push_back(item.as<std::string>());
  return strings;
}

void sort_into_set(std::vector<std::string>& labels) {
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
}

}  // namespace

void write_properties(Writer& writer, const Properties& properties) {
  writer.map(5 + count_present(properties.all_tenants));
  writer.field("lease_ms", properties.lease).field("worker_name", properties.worker_name);
  writer.field("fetch_variables", properties.fetch_variables).field("tenants", properties.tenants);
  writer.field("reclaim_ms", properties.reclaim);
  if (properties.all_tenants) writer.field("all_tenants", true);
}

Properties read_properties(Cursor& cursor) {
  Properties properties{.lease = Millis(0), .reclaim = Millis(0)};
  read_fields(cursor, "properties", [&](std::string_view name) {
    if (name == "lease_ms") properties.lease = read_millis(cursor, name, Millis(1), max_lease);
    if (name == "worker_name") properties.worker_name = read_utf8(cursor, name);
    if (name == "fetch_variables") properties.fetch_variables = read_label_set(cursor, name, max_fetched_variables);
    if (name == "tenants") properties.tenants = read_label_set(cursor, name, max_tenants);
    if (name == "reclaim_ms") properties.reclaim = read_millis(cursor, name, Millis(0), max_reclaim);
    if (name == "all_tenants") properties.all_tenants = read_bool(cursor, name);
  });
  if (properties.all_tenants && !properties.tenants.empty()) reject_field("tenants", "empty with all_tenants");
  require(properties.lease > Millis(0), "properties.lease_ms");
  if (properties.worker_name.size() > max_worker_name_bytes) reject_field("worker_name", "1024 bytes at most");
  normalize(properties);
  return properties;
}

Properties read_properties(Value properties) {
  return {.lease = Millis(properties["lease_ms"].as<std::int64_t>()),
          .worker_name = properties["worker_name"].as<std::string>(),
          .fetch_variables = strings_of(properties["fetch_variables"]),
          .tenants = strings_of(properties["tenants"]),
          .reclaim = Millis(properties["reclaim_ms"].as<std::int64_t>()),
          .all_tenants = properties.get_or("all_tenants", false)};
}

void normalize(Properties& properties) {
  sort_into_set(properties.fetch_variables);
  sort_into_set(properties.tenants);
  if (properties.tenants.empty() && !properties.all_tenants) properties.tenants.emplace_back(default_tenant);
}

}  // namespace jobstream::codec
