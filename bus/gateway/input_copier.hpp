#pragma once

#include "bus/gateway/events.hpp"
#include "codec/messages/push.hpp"

namespace jobstream::bus {

/// Copies each job's input out of its push, since a view would pin the whole message while its slowest job runs.
///
/// The I/O thread allocates an input and a handler's thread frees it, which is slow in any malloc. So a few small jobs
/// in a row share one block, and a slow job pins 4 KiB at most beyond its own size.
class InputCopier {
 public:
  /// The group must outlive the copying of its jobs.
  void start_group(const codec::PushGroup& group);
  std::shared_ptr<JobData> copy(TaskId task, const codec::PushedJob& job);

 private:
  static constexpr std::size_t jobs_per_block = 8;
  static constexpr std::size_t block_text_bytes = 2560;

  void start_block();

  const codec::PushGroup* group_ = nullptr;
  /// What is left of the current block.
  std::vector<std::shared_ptr<JobData>> free_jobs_;
  char* free_text_ = nullptr;
  char* text_end_ = nullptr;
  /// The block's last job, if it is of the same group, so that the next one can share its copy of the group's names.
  const JobData* previous_ = nullptr;
};

}  // namespace jobstream::bus
