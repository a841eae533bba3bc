// `peek` and `pull` let a worker that several sidecars share choose whose job gets a free slot.
#pragma once

#include <vector>

#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"

namespace jobstream::codec {

/// The argument of both: how many jobs at most.
struct JobCount {
  std::uint32_t count = 0;
};

/// `op` is peek or pull.
RequestDraft draft_job_count(Op op, std::uint32_t count);
JobCount read_job_count(RequestReader& request);

/// The jobs that could go to the worker: the most urgent first, and of those the one that has waited longest.
struct Peeked {
  std::vector<Millis> waiting;
  std::vector<Priority> priorities;
};

void write_result(ReplyWriter& reply, const Peeked& peeked);

/// The last push that can hold a pulled job.
struct Pulled {
  std::uint64_t seq = 0;
};

void write_result(ReplyWriter& reply, const Pulled& pulled);

}  // namespace jobstream::codec
