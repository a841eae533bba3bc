#pragma once

#include <fcntl.h>

#include <cstdlib>
#include <string>

#include "bus/zmq/descriptor.hpp"

namespace jobstream::activator {

/// A file in $TMPDIR that is gone once it is closed, or -1.
inline bus::Descriptor open_unnamed_file() {
  const char* folder = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): nothing changes the environment
  std::string path = std::string(folder != nullptr && *folder != '\0' ? folder : "/tmp") + "/jobstream-XXXXXX";
  bus::Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file.get() >= 0) unlink(path.c_str());
  return file;
}

}  // namespace jobstream::activator
