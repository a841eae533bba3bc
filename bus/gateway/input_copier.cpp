#include "bus/gateway/input_copier.hpp"

#include "codec/base/pool.hpp"

namespace jobstream::bus {

namespace {

/// Copies `text` to `end`, and moves that on.
std::string_view append(char*& end, std::string_view text) {
  return {std::exchange(end, std::copy(text.begin(), text.end(), end)), text.size()};
}

void copy_names(JobData& data, const codec::PushGroup& group, char*& end) {
  data.job_type = append(end, group.job_type);
  data.tenant = append(end, group.tenant);
  data.broker = append(end, group.broker);
}

void copy_job(JobData& data, TaskId task, const codec::PushedJob& job, char*& end) {
  data.task = task;
  data.key = job.key.to_key();
  data.attempt = job.attempt;
  data.priority = job.priority;
  data.headers = append(end, job.headers);
  data.variables = append(end, job.variables);
  if (!job.checkpoint.empty()) data.checkpoint = append(end, job.checkpoint);
}

}  // namespace

void InputCopier::start_group(const codec::PushGroup& group) {
  group_ = &group;
  previous_ = nullptr;
}

void InputCopier::start_block() {
  struct Block {
    // A constructor of its own keeps make_shared from zeroing the text.
    Block() {}  // NOLINT(modernize-use-equals-default)

    std::array<JobData, jobs_per_block> jobs;
    std::array<char, block_text_bytes> text;
  };
  const auto block = std::make_shared<Block>();
  free_jobs_.clear();
  for (auto job = block->jobs.rbegin(); job != block->jobs.rend(); ++job) free_jobs_.emplace_back(block, &*job);
  free_text_ = block->text.data();
  text_end_ = free_text_ + block->text.size();
  previous_ = nullptr;
}

std::shared_ptr<JobData> InputCopier::copy(TaskId task, const codec::PushedJob& job) {
  const std::size_t size_bytes = group_->job_type.size() + group_->tenant.size() + group_->broker.size() +
                                 job.headers.size() + job.variables.size() + job.checkpoint.size();
  if (!pools_are_on || size_bytes > kibibyte) {
    const auto own = std::make_shared<std::pair<JobData, codec::Buffer>>();
    auto& [data, bytes] = *own;
    bytes.make_room(size_bytes);
    char* end = bytes.data();
    copy_names(data, *group_, end);
    copy_job(data, task, job, end);
    return {own, &data};
  }

  if (free_jobs_.empty() || size_bytes > static_cast<std::size_t>(text_end_ - free_text_)) start_block();
  std::shared_ptr<JobData> data = std::move(free_jobs_.back());
  free_jobs_.pop_back();
  if (previous_ != nullptr) {
    data->job_type = previous_->job_type;
    data->tenant = previous_->tenant;
    data->broker = previous_->broker;
  } else {
    copy_names(*data, *group_, free_text_);
  }
  copy_job(*data, task, job, free_text_);
  previous_ = data.get();
  return data;
}

}  // namespace jobstream::bus
