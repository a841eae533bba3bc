#include "tests/bench/drivers/payload.hpp"

namespace bench {
namespace {

using jobstream::Variables;

constexpr std::string_view last_field = "data";
constexpr std::size_t due_time_bytes = sizeof(Ticket::due_ns);

Variables with_data(Variables variables, std::size_t data_bytes) {
  return variables.set_binary(last_field, std::string(data_bytes, '\0'));
}

Variables eleven_fields() {
  return Variables::from_json(R"({"order":90210417,"customer":"c-58213377","email":"buyer@example.com",
    "country":"NL","currency":"EUR","total":1249.95,"items":3,"express":true,"warehouse":"north-2",
    "created":1767225600000,"trace":"4bf92f3577b34da6a3ce929d0e0e4736"})");
}

std::size_t encoded_bytes(const Variables& variables) { return variables.view().msgpack().size(); }

void write_due_time(std::string& bytes, std::int64_t due_ns) {
  std::memcpy(&bytes[bytes.size() - due_time_bytes], &due_ns, due_time_bytes);
}

}  // namespace

Variables make_variables(const Flags& flags) {
  Variables one_value = with_data({}, flags.value_bytes);
  if (flags.shape == "value") return one_value;
  return with_data(eleven_fields(), encoded_bytes(one_value) - encoded_bytes(with_data(eleven_fields(), 0)));
}

void set_due_time(Variables& variables, std::int64_t due_ns) {
  std::string bytes(variables.view().msgpack());
  write_due_time(bytes, due_ns);
  variables = Variables(jobstream::Value(bytes));
}

std::int64_t due_time_of(std::string_view variables) {
  std::int64_t due_ns = 0;
  std::memcpy(&due_ns, variables.substr(variables.size() - due_time_bytes).data(), due_time_bytes);
  return due_ns;
}

Record::Record(const Flags& flags) : bytes_(key_bytes, '\0') { bytes_ += make_variables(flags).view().msgpack(); }

std::string_view Record::encode(Ticket ticket) {
  std::memcpy(bytes_.data(), &ticket.key, key_bytes);
  write_due_time(bytes_, ticket.due_ns);
  return bytes_;
}

}  // namespace bench
