// `confirm` says that a broker has stored results.
#pragma once

#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

struct Confirmation {
  KeyView key{};
  /// As in the result's event.
  RunId run = unknown_run;
};

void write_confirmation(Buffer& out, const Confirmation& confirmation);
List<Confirmation> read_confirmations(RequestReader& request);

}  // namespace jobstream::codec
