#include "codec/messages/workers.hpp"

namespace jobstream::codec {
namespace {

/// The two fields that name a stream. A request has both or neither.
class RegistrationFields {
 public:
  void read(Cursor& cursor, std::string_view name) {
    if (name == "job_type") job_type_ = read_label(cursor, name);
    if (name == "properties") properties_ = read_properties(cursor);
  }

  [[nodiscard]] bool empty() const { return job_type_.empty() && !properties_; }

  Registration take() {
    require(!job_type_.empty(), "job_type");
    if (!properties_) reject_missing("properties");
    return {std::string(job_type_), std::move(*properties_)};
  }

 private:
  std::string_view job_type_;
  std::optional<Properties> properties_;
};

}  // namespace

RequestDraft draft_add_worker(const Registration& registration, std::uint32_t capacity, bool reclaim_grows) {
  RequestDraft draft(Op::add_worker);
  draft.field("job_type", registration.job_type).field("capacity", capacity);
  if (reclaim_grows) draft.field("reclaim_grows", true);
  Writer writer = draft.start_field("properties");
  write_properties(writer, registration.properties);
  return draft;
}

AddWorker read_add_worker(RequestReader& request) {
  AddWorker worker;
  RegistrationFields registration;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "gateway") worker.gateway = read_name(cursor, name);
    if (name == "capacity") worker.capacity = static_cast<std::uint32_t>(read_unsigned(cursor, name, 0, max_slots));
    if (name == "reclaim_grows") worker.reclaim_grows = read_bool(cursor, name);
    registration.read(cursor, name);
  });
  worker.registration = registration.take();
  return worker;
}

void write_result(ReplyWriter& reply, const Added& added) { reply.field("stream", added.stream); }

RemoveWorker read_remove_worker(RequestReader& request) {
  RemoveWorker removal;
  RegistrationFields registration;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "gateway") removal.gateway = read_name(cursor, name);
    registration.read(cursor, name);
  });
  if (!registration.empty()) removal.stream = registration.take();
  return removal;
}

RemoveWorker read_remove_workers(RequestReader& request) {
  RemoveWorker removal;
  request.read_arguments([&](Cursor& cursor, std::string_view name) {
    if (name == "gateway") removal.gateway = read_name(cursor, name);
  });
  return removal;
}

void write_result(ReplyWriter& reply, const Removed& removed) {
  reply.field("removed", removed.workers).field("seq", removed.seq);
}

}  // namespace jobstream::codec
