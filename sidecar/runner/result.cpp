#include "sidecar/runner/result.hpp"

#include "codec/base/text.hpp"

namespace jobstream::runner {

bool starts_like_object(std::string_view output) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (output.starts_with(byte_order_mark)) output.remove_prefix(byte_order_mark.size());
  const std::size_t start = output.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && output[start] == '{';
}

Variables variables_of(std::string_view output, const Warn& warn) {
  try {
    if (starts_like_object(output)) return Variables::from_json(output);
  } catch (const ValueError& error) {
    warn(std::string(R"(its output goes to the broker as {"stdout": ...}, and not as an object: )") + error.what());
  }
  return variables_of_text(output);
}

Variables variables_of_text(std::string_view output) {
  return output.empty() ? Variables() : wrap_text("stdout", output);
}

Variables wrap_text(std::string_view name, std::string_view text) {
  return codec::is_utf8(text) ? Variables().set(name, text) : Variables().set_binary(name, text);
}

}  // namespace jobstream::runner
