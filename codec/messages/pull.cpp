#include "codec/messages/pull.hpp"

namespace jobstream::codec {

RequestDraft draft_job_count(Op op, std::uint32_t count) {
  RequestDraft draft(op);
  draft.field("count", count);
  return draft;
}

JobCount read_job_count(RequestReader& request) {
  JobCount jobs;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "count") jobs.count = static_cast<std::uint32_t>(read_unsigned(cursor, name, 1, max_peeked_jobs));
  });
  require(jobs.count > 0, "count");
  return jobs;
}

void write_result(ReplyWriter& reply, const Peeked& peeked) {
  reply.field("waiting_ms", peeked.waiting);
  if (std::ranges::any_of(peeked.priorities, [](Priority priority) { return priority != 0; }))
    reply.field("priorities", peeked.priorities);
}

void write_result(ReplyWriter& reply, const Pulled& pulled) { reply.field("seq", pulled.seq); }

}  // namespace jobstream::codec
