#pragma once

#include "sidecar/runner/http/header_list.hpp"
#include "sidecar/runner/http/service.hpp"
#include "sidecar/runner/result.hpp"

namespace jobstream::runner {

/// The headers of every request: the user's, and this worker's own where the user gives none.
/// They may be secrets, so no message quotes one.
class CommonHeaders {
 public:
  struct Header {
    std::string name;
    std::string value;
  };

  /// Reads `Name: value`. This and the constructor throw std::invalid_argument.
  static Header parse(std::string_view line);

  CommonHeaders(const Service& service, Warn warn);

  /// Reads the files again if that was last done a second ago. One that has gone bad keeps its last headers.
  const HeaderList& current(Instant now);

 private:
  struct File {
    std::string path;
    std::vector<Header> headers;
    bool is_bad = false;
  };

  void reread(File& file) const;
  void rebuild();

  Warn warn_;
  std::vector<Header> given_;
  std::vector<File> files_;
  Instant reread_at_;
  HeaderList list_;
};

}  // namespace jobstream::runner
