#include "codec/messages/moves.hpp"

namespace jobstream::codec {
namespace {

Answer read_answer(Cursor& cursor) {
  Answer answer;
  read_fields(cursor, "the item", [&](std::string_view name) {
    if (name == "call") answer.call = read_unsigned(cursor, name, 1);
    if (name == "roster") answer.roster = read_roster(cursor);
  });
  require(answer.call != 0, "call");
  return answer;
}

Leader read_leader(Cursor& cursor) {
  Leader leader;
  read_fields(cursor, "the item", [&](std::string_view name) {
    if (name == "broker") leader.broker = read_name(cursor, name);
    if (name == "term") leader.term = read_unsigned(cursor, name, 1);
  });
  require(!leader.broker.empty(), "broker");
  require(leader.term != no_term, "term");
  return leader;
}

}  // namespace

void write_answer(Buffer& out, const Answer& answer) {
  Writer writer(out);
  writer.map(1 + count_present(answer.roster.has_value())).field("call", answer.call);
  if (answer.roster) write_roster(writer.put("roster"), *answer.roster);
}

List<Answer> read_answers(RequestReader& request) { return request.read_list("calls", read_answer); }

void write_leader(Buffer& out, const Leader& leader) {
  Writer(out).map(2).field("broker", leader.broker).field("term", leader.term);
}

List<Leader> read_depose(RequestReader& request) { return request.read_list("leaders", read_leader); }

}  // namespace jobstream::codec
