#include "bus/c/errors.hpp"

#include <cstdlib>
#include <new>

#include "bus/runtime/home_process.hpp"
#include "jobstream/connection.hpp"

namespace jobstream::c {
namespace {

/// The one error that needs no memory, and is never freed.
jobstream_error out_of_memory{"system", "out of memory", 0};

/// In one block with its texts, so that one free() releases it.
jobstream_error* make_error(std::string_view code, std::string_view message, std::size_t index) {
  void* block = std::calloc(1, sizeof(jobstream_error) + code.size() + 1 + message.size() + 1);
  if (block == nullptr) return &out_of_memory;
  char* code_copy = static_cast<char*>(block) + sizeof(jobstream_error);
  char* message_copy = code_copy + code.copy(code_copy, code.size()) + 1;
  message.copy(message_copy, message.size());
  return new (block) jobstream_error{code_copy, message_copy, index};
}

}  // namespace

jobstream_error* current_error(std::size_t index) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return make_error(error.code(), error.what(), index);
  } catch (const bus::ForkError& error) {
    return make_error("forked", error.what(), index);
  } catch (const std::logic_error& error) {
    return make_error("invalid", error.what(), index);
  } catch (const std::exception& error) {
    return make_error("system", error.what(), index);
  }
}

}  // namespace jobstream::c

void jobstream_free(const void* memory) {
  if (memory != &jobstream::c::out_of_memory) std::free(const_cast<void*>(memory));
}

const char* jobstream_version() { return JOBSTREAM_VERSION; }
