#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace jobstream {

/// A value is missing, of another type than asked for, or cannot be represented. The message names it.
class ValueError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// A read-only view of one MessagePack value. Like a string_view, it must not outlive its bytes.
class Value {
 public:
  enum class Kind : std::uint8_t { nil, boolean, integer, real, string, binary, array, map, extension };

  /// `name` is what error messages call the value.
  explicit Value(std::string_view msgpack, std::string_view name = "value") : msgpack_(msgpack), name_(name) {}

  [[nodiscard]] Kind kind() const;

  /// T is bool, an integer or floating-point type, std::string or std::string_view. Strings also read binary values.
  template <class T>
  [[nodiscard]] T as() const {
    if constexpr (std::same_as<T, bool>) {
      return as_bool();
    } else if constexpr (std::signed_integral<T>) {
      return narrow<T>(as_signed());
    } else if constexpr (std::unsigned_integral<T>) {
      return narrow<T>(as_unsigned());
    } else if constexpr (std::floating_point<T>) {
      return static_cast<T>(as_double());
    } else {
      return T(as_bytes());
    }
  }

  /// A map's entry. Throws if it is absent.
  [[nodiscard]] Value operator[](std::string_view name) const;
  [[nodiscard]] std::optional<Value> find(std::string_view name) const;
  /// A map's entry as T, or `fallback` if it is absent or nil.
  template <class T>
  [[nodiscard]] T get_or(std::string_view name, T fallback) const {
    const auto found = find(name);
    return found && found->kind() != Kind::nil ? found->as<T>() : fallback;
  }

  [[nodiscard]] std::vector<Value> items() const;
  [[nodiscard]] std::vector<std::pair<std::string_view, Value>> entries() const;

  /// One line of JSON, safe to print. Binary becomes base64, and NaN and infinities null.
  [[nodiscard]] std::string to_json() const;
  [[nodiscard]] std::string_view msgpack() const { return msgpack_; }

 private:
  [[nodiscard]] bool as_bool() const;
  [[nodiscard]] std::int64_t as_signed() const;
  [[nodiscard]] std::uint64_t as_unsigned() const;
  [[nodiscard]] double as_double() const;
  [[nodiscard]] std::string_view as_bytes() const;
  [[noreturn]] void reject(std::string_view problem) const;

  template <class T, class Wide>
  [[nodiscard]] T narrow(Wide wide) const {
    if (!std::in_range<T>(wide)) reject("is out of range");
    return static_cast<T>(wide);
  }

  std::string_view msgpack_;
  std::string_view name_;
};

/// An owned map with string keys: a job's variables, its headers or its result.
/// As with a standard container, several threads may use one at once as long as none changes it.
class Variables {
 public:
  Variables() = default;
  Variables(const Variables& other) : msgpack_(other.bytes()) {}
  Variables(Variables&&) noexcept = default;
  Variables& operator=(const Variables& other) {
    msgpack_ = other.bytes();
    large_.reset();
    return *this;
  }
  Variables& operator=(Variables&&) noexcept = default;
  ~Variables() = default;

  /// Copies a map.
  explicit Variables(Value map);
  /// Reads a JSON object. Integers stay integers and 1.0 stays real; a repeated name is an error.
  static Variables from_json(std::string_view json);

  /// Adds or replaces an entry, which becomes the last. Views taken before are no longer valid.
  Variables& set(std::string_view name, Value value);
  Variables& set(std::string_view name, const Variables& map) { return set(name, map.view()); }
  Variables& set(std::string_view name, std::string_view utf8);
  template <std::integral Integer>
  Variables& set(std::string_view name, Integer number) {
    if constexpr (std::same_as<Integer, bool>) {
      return set_bool(name, number);
    } else if constexpr (std::signed_integral<Integer>) {
      return set_signed(name, number);
    } else {
      return set_unsigned(name, number);
    }
  }
  Variables& set(std::string_view name, double number);
  Variables& set_binary(std::string_view name, std::string_view bytes);

  [[nodiscard]] bool empty() const { return !large_ && msgpack_.size() <= 1; }
  [[nodiscard]] Value view() const {
    const std::string& msgpack = bytes();
    return Value(msgpack.empty() ? "\x80" : std::string_view(msgpack), "variables");
  }
  [[nodiscard]] Value operator[](std::string_view name) const { return view()[name]; }
  [[nodiscard]] std::string to_json() const { return view().to_json(); }

 private:
  class LargeMap;
  struct DeleteLargeMap {
    void operator()(LargeMap* map) const;
  };

  [[nodiscard]] const std::string& bytes() const { return large_ ? large_map_bytes() : msgpack_; }
  [[nodiscard]] const std::string& large_map_bytes() const;
  Variables& set_bool(std::string_view name, bool flag);
  Variables& set_signed(std::string_view name, std::int64_t number);
  Variables& set_unsigned(std::string_view name, std::uint64_t number);

  std::string msgpack_;
  /// Takes the place of `msgpack_` once set() is called on a map with many entries.
  std::unique_ptr<LargeMap, DeleteLargeMap> large_;
};

}  // namespace jobstream
