// Boost.Test, and a few helpers that every suite uses.
#pragma once

#include <boost/test/unit_test.hpp>
#include <string>

namespace jobstream::test {

/// The message of the Exception that `action` throws, or a remark that it threw none.
template <class Exception = std::invalid_argument, class Action>
std::string error_of(Action&& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

inline boost::test_tools::assertion_result contains(const std::string& text, const std::string& part) {
  boost::test_tools::assertion_result result(text.find(part) != std::string::npos);
  result.message() << '"' << part << "\" is not in: " << text;
  return result;
}

}  // namespace jobstream::test
