#include "tests/sim/steering_referee.hpp"

namespace jobstream::sim {

bool SteeringReferee::must_catch_up_for(const codec::Request& request) {
  return request.op == codec::Op::control || request.op == codec::Op::cancel || request.op == codec::Op::hello;
}

void SteeringReferee::before_request(const codec::Request& request, std::string_view sender) {
  if (const auto* offers = std::get_if<codec::List<codec::OfferedJob>>(&request.arguments)) {
    offers->for_each([&](const codec::OfferedJob& offer) {
      if (offer.stream) ever_for_stream_.emplace(sender, offer.key.to_key());
      limits_by_key_[std::string(offer.concurrency_key)] = offer.concurrency_limit;
    });
  }
  if (const auto* keys = std::get_if<codec::List<codec::KeyView>>(&request.arguments))
    keys->for_each([&](codec::KeyView key) { jobs_.erase({std::string(sender), key.to_key()}); });
  if (const auto* hello = std::get_if<codec::Hello>(&request.arguments)) {
    std::erase_if(jobs_, [&](const auto& entry) {
      return entry.first.first == hello->name && entry.second.state == Job::State::returned_as_full;
    });
  }
}

void SteeringReferee::on_controls(const std::vector<Control>& controls) {
  for (const Control& control : controls) {
    Control& known = controls_[codec::id_of(control)];
    check(control.set_at_unix_ms >= known.set_at_unix_ms, "a control never gives way to an older one");
    if (control != known && control.kind == Control::Kind::rate) rated_pushes_.erase(control.name);
    known = control;
  }
}

void SteeringReferee::on_debug_message(Value message) {
  check(message["seq"].as<std::uint64_t>() == ++last_seq_, "debug messages are numbered without a gap");
  for (const Value event : message["events"].items()) on_event(event);
}

void SteeringReferee::on_event(Value event) {
  const auto name = event["event"].as<std::string_view>();
  const auto reason = event.get_or<std::string_view>("reason", "");
  const Value key = event["key"];
  const JobId id{event["broker"].as<std::string>(),
                 key.kind() == Value::Kind::string ? Key(key.as<std::string>()) : Key(key.as<std::uint64_t>())};
  if (name == "offered") return on_offered(id, event);
  if (name == "pushed" || name == "reclaimed") ever_started_.insert(id);
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return check(name != "pushed", "only an offered job is pushed");

  Job& job = found->second;
  if (name == "pushed") {
    check(job.state == Job::State::waiting, "the debug topic tells how a job came to wait");
    check_controls(id, event);
    if (!ever_for_stream_.contains(id)) check_priority(id, job);
    if (!job.concurrency_key.empty()) check_concurrency_key(id, job);
    job.state = Job::State::running;
  } else if (name == "reclaimed" && job.state == Job::State::waiting) {
    job.state = Job::State::running;
  } else if (name == "requeued") {
    job.state = Job::State::waiting;
    auto& pushes = rated_pushes_[job.job_type];
    const auto push = std::find_if(pushes.rbegin(), pushes.rend(), [&](const Push& each) { return each.job == id; });
    if (reason == "declined" && push != pushes.rend()) pushes.erase(std::next(push).base());
  } else if (reason == "full" && !ever_for_stream_.contains(id)) {
    job.state = Job::State::returned_as_full;
  } else if (name != "progress") {
    jobs_.erase(found);
  }
}

void SteeringReferee::on_offered(const JobId& id, Value event) {
  const auto [entry, is_new] = jobs_.try_emplace(id);
  Job& job = entry->second;
  check(is_new || job.state == Job::State::returned_as_full, "the debug topic tells how each offer ended");
  const auto concurrency_key = event.get_or<std::string>("concurrency_key", "");
  job = {.job_type = event["job_type"].as<std::string>(),
         .tenant = event["tenant"].as<std::string>(),
         .priority = event.get_or<codec::Priority>("priority", 0),
         .concurrency_key = concurrency_key,
         .order = is_new || concurrency_key.empty() ? ++offers_ : job.order,
         .again = event.get_or("again", false)};
}

const Control* SteeringReferee::in_force(Control::Kind kind, const std::string& name, std::uint64_t unix_ms) const {
  const auto found = controls_.find({kind, name});
  return found != controls_.end() && codec::is_in_force(found->second, unix_ms) ? &found->second : nullptr;
}

void SteeringReferee::check_controls(const JobId& id, Value push) {
  const auto now_ms = push["time"].as<std::uint64_t>();
  const auto job_type = push["job_type"].as<std::string>();
  check(in_force(Control::Kind::pause, job_type, now_ms) == nullptr, "no job of a paused type is pushed");
  check(in_force(Control::Kind::cordon, push["gateway"].as<std::string>(), now_ms) == nullptr,
        "a cordoned gateway is pushed no job");
  const Control* rate = in_force(Control::Kind::rate, job_type, now_ms);
  if (rate == nullptr) return;
  std::deque<Push>& pushes = rated_pushes_[job_type];
  pushes.push_back({id, now_ms});
  for (std::size_t first = 0; first < pushes.size(); ++first) {
    const double seconds = static_cast<double>(now_ms + 1 - pushes[first].at_ms) / 1000;
    check(static_cast<double>(pushes.size() - first) <= std::max(rate->per_second, 1.0) + rate->per_second * seconds,
          "a type keeps to its rate, with a burst of one second's worth");
  }
}

void SteeringReferee::check_priority(const JobId& id, const Job& job) const {
  for (const auto& [other_id, other] : jobs_) {
    const bool could_go = other.state == Job::State::waiting && other.job_type == job.job_type && !other.again &&
                          other.concurrency_key.empty() && !ever_started_.contains(other_id);
    if (!could_go || other_id == id) continue;
    check(other.priority <= job.priority, "no job is pushed while a more urgent one could go");
    check(other.tenant != job.tenant || job.rank() < other.rank(), "equals go in order of offer");
  }
}

void SteeringReferee::check_concurrency_key(const JobId& id, const Job& job) const {
  std::uint32_t ahead = 0;
  for (const auto& [other_id, other] : jobs_) {
    if (other_id == id || other.job_type != job.job_type || other.concurrency_key != job.concurrency_key) continue;
    const bool is_next =
        !ever_started_.contains(other_id) && !ever_for_stream_.contains(id) && other.rank() < job.rank();
    if (other.state == Job::State::running || is_next) ++ahead;
  }
  check(ahead < limits_by_key_.at(job.concurrency_key), "a key's jobs are pushed in order, and within its limit");
}

}  // namespace jobstream::sim
