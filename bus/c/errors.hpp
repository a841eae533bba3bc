// No exception may reach the host, so each function of the C API does its work inside guarded().
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

#include "jobstream.h"

namespace jobstream::c {

/// Describes the exception that is being handled.
jobstream_error* current_error(std::size_t index) noexcept;

/// Returns null, or what `call` has thrown. A call that works through a list keeps its place in `index`.
template <class Call>
jobstream_error* guarded(Call&& call, const std::size_t& index = 0) noexcept {
  try {
    call();
    return nullptr;
  } catch (...) {
    return current_error(index);
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw std::invalid_argument(std::string(name) + " must not be null");
  return *pointer;
}

}  // namespace jobstream::c
