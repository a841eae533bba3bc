#pragma once

#include <libpq-fe.h>

#include <memory>

#include "sidecar/activator/postgres/parameter.hpp"

namespace jobstream::postgres {

/// One value in binary format. It must not outlive its result.
class Field {
 public:
  Field(const PGresult* result, int row, int column) : result_(result), row_(row), column_(column) {}

  [[nodiscard]] bool is_null() const { return PQgetisnull(result_, row_, column_) != 0; }
  /// Of a text or a bytea. It is empty for NULL.
  [[nodiscard]] std::string_view bytes() const {
    return {PQgetvalue(result_, row_, column_), static_cast<std::size_t>(PQgetlength(result_, row_, column_))};
  }
  [[nodiscard]] bool boolean() const { return bytes() == "\1"; }
  [[nodiscard]] std::int32_t integer() const { return boost::endian::load_big_s32(data()); }
  [[nodiscard]] std::int64_t bigint() const { return boost::endian::load_big_s64(data()); }
  [[nodiscard]] double double_precision() const { return std::bit_cast<double>(bigint()); }
  /// For a value that only the server needs to understand.
  [[nodiscard]] Parameter parameter() const { return {PQftype(result_, column_), std::string(bytes())}; }

 private:
  [[nodiscard]] const unsigned char* data() const {
    return reinterpret_cast<const unsigned char*>(PQgetvalue(result_, row_, column_));
  }

  const PGresult* result_;
  int row_;
  int column_;
};

class Result {
 public:
  explicit Result(PGresult* owned) : result_(owned, PQclear) {}

  [[nodiscard]] const PGresult* get() const { return result_.get(); }
  [[nodiscard]] int rows() const { return PQntuples(get()); }
  [[nodiscard]] Field at(int row, int column) const { return {get(), row, column}; }
  /// Of a query that returns one value.
  [[nodiscard]] Field only() const { return at(0, 0); }

 private:
  std::unique_ptr<PGresult, void (*)(PGresult*)> result_;
};

}  // namespace jobstream::postgres
