// `answer` and `depose`, by which gateways carry a broker's name from one sidecar to the next.
#pragma once

#include "codec/messages/request_body.hpp"
#include "codec/messages/roster.hpp"

namespace jobstream::codec {

/// The gateway has reclaimed all that it has of the broker for which this roll call was announced.
struct Answer {
  std::uint64_t call = 0;
  /// From the sidecar that had the broker before, if the gateway knew that one.
  std::optional<Roster> roster{};
};

void write_answer(Buffer& out, const Answer& answer);
List<Answer> read_answers(RequestReader& request);

/// Another sidecar has this broker with this term.
struct Leader {
  std::string_view broker;
  Term term = no_term;
};

void write_leader(Buffer& out, const Leader& leader);
List<Leader> read_depose(RequestReader& request);

}  // namespace jobstream::codec
