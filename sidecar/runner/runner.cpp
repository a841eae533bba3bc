#include "sidecar/runner/runner.hpp"

#include "codec/msgpack/json.hpp"

namespace jobstream::runner {

void Runner::report(std::optional<Outcome> outcome, Job job) const {
  if (!outcome) {
    job.release();
  } else if (auto* failure = std::get_if<Failure>(&*outcome)) {
    log(job, "failed (" + failure->code + "): " + failure->error);
    job.fail(std::move(*failure));
  } else {
    job.complete(std::get<Variables>(*outcome));
  }
}

void Runner::log(const Job& job, const std::string& remark) const {
  options_.log("job " + job.key().to_string() + ' ' + remark);
}

void Runner::warn(const Job& job, std::string_view warning) const {
  options_.log("warning: job " + job.key().to_string() + ": " + std::string(warning));
}

void Runner::warn_of_json_loss(const Job& job) const {
  for (const auto& [name, value] : {std::pair("variables", job.variables()), std::pair("headers", job.headers())}) {
    if (const std::string_view loss = codec::find_json_loss(value.msgpack()); !loss.empty())
      warn(job, std::string("its ") + name + " have " + std::string(loss));
  }
}

}  // namespace jobstream::runner
