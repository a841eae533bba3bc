// A statement's parameters in PostgreSQL's binary format, which needs no quoting.
#pragma once

#include <postgres_ext.h>

#include <bit>
#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace jobstream::postgres {

/// A built-in type's OID, and that of its array. They are the same in every release.
struct SqlType {
  Oid oid;
  Oid array_oid;
};

inline constexpr SqlType sql_boolean{16, 1000};
inline constexpr SqlType sql_bytea{17, 1001};
inline constexpr SqlType sql_bigint{20, 1016};
inline constexpr SqlType sql_text{25, 1009};
inline constexpr SqlType sql_double{701, 1022};
inline constexpr SqlType sql_jsonb{3802, 3807};

template <class Integer>
std::string big_endian(Integer number) {
  const Integer swapped = boost::endian::native_to_big(number);
  return {reinterpret_cast<const char*>(&swapped), sizeof swapped};
}

struct Parameter {
  Oid type = 0;
  /// Absent for NULL.
  std::optional<std::string> bytes{};
};

inline Parameter boolean(bool flag) { return {sql_boolean.oid, std::string(1, flag ? '\1' : '\0')}; }
inline Parameter bytea(std::string_view bytes) { return {sql_bytea.oid, std::string(bytes)}; }
inline Parameter bigint(std::integral auto number) {
  return {sql_bigint.oid, big_endian(static_cast<std::int64_t>(number))};
}
inline Parameter text(std::optional<std::string> utf8) { return {sql_text.oid, std::move(utf8)}; }
inline Parameter double_precision(double number) {
  return {sql_double.oid, big_endian(std::bit_cast<std::uint64_t>(number))};
}

/// Builds an array of one dimension.
class Array {
 public:
  explicit Array(SqlType type) : type_(type) {}

  void add(std::string_view bytes) {
    // The binary form of jsonb is its text after a version number.
    const std::string_view version = type_.oid == sql_jsonb.oid ? "\1" : "";
    items_.append(big_endian(static_cast<std::int32_t>(version.size() + bytes.size()))).append(version).append(bytes);
    ++count_;
  }
  void add(std::int64_t number) { add(big_endian(number)); }
  void add_null() {
    items_ += big_endian(std::int32_t{-1});
    ++count_;
  }
  void add_unless_empty(std::string_view bytes) { bytes.empty() ? add_null() : add(bytes); }

  [[nodiscard]] Parameter parameter() const {
    constexpr std::uint32_t dimensions = 1;
    constexpr std::uint32_t may_have_nulls = 1;
    constexpr std::uint32_t first_index = 1;
    std::string bytes;
    for (const std::uint32_t field : {dimensions, may_have_nulls, type_.oid, count_, first_index})
      bytes += big_endian(field);
    return {type_.array_oid, bytes + items_};
  }

 private:
  SqlType type_;
  std::uint32_t count_ = 0;
  std::string items_;
};

}  // namespace jobstream::postgres
