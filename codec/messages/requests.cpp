#include "codec/messages/requests.hpp"

namespace jobstream::codec {
namespace {

decltype(Request::arguments) read_arguments_of(RequestReader& request) {
  switch (request.op()) {
    case Op::hello: return read_hello(request);
    case Op::add_worker: return read_add_worker(request);
    case Op::remove_worker: return read_remove_worker(request);
    case Op::remove_workers: return read_remove_workers(request);
    case Op::complete:
    case Op::fail:
    case Op::release:
    case Op::decline:
    case Op::progress:
    case Op::extend: return read_reports(request);
    case Op::reclaim: return read_claims(request);
    case Op::offer: return read_offer(request);
    case Op::cancel: return read_cancel(request);
    case Op::find_workers: return read_find_workers(request);
    case Op::find_job: return read_find_job(request);
    case Op::evict: return read_evict(request);
    case Op::peek:
    case Op::pull: return read_job_count(request);
    case Op::answer: return read_answers(request);
    case Op::depose: return read_depose(request);
    case Op::confirm: return read_confirmations(request);
    case Op::heartbeat: return read_heartbeat(request);
    case Op::control: return read_control_changes(request);
    case Op::cancel_job: return read_cancel_job(request);
    case Op::bye:
    case Op::status:
    case Op::drain:
    case Op::unknown: break;
  }
  request.read_arguments([](Cursor& /*cursor*/, std::string_view /*name*/) {});
  return {};
}

/// Reading stops at the first fault. This reads on to find `id` and `session`, and whether the body is also malformed.
void reread_refused(std::string_view body, Request& request) {
  try {
    Cursor cursor(body, max_request_depth);
    const auto entries = cursor.enter_map();
    if (!entries) Cursor::reject("the body must be one MessagePack map");
    for (std::uint32_t left = *entries; left > 0; --left) {
      const auto name = cursor.take_string();
      if (!name) Cursor::reject("the keys of the body must be strings");
      Cursor value = cursor;
      cursor.take_value();
      if (name == "id") request.id = value.take_unsigned();
      if (name == "session") request.session = value.take_string();
    }
    if (!cursor.at_end()) Cursor::reject("bytes follow the body's map");
  } catch (const Refusal& malformed) {
    request.refusal = malformed;
  }
}

}  // namespace

Request read_request(std::string_view body) {
  Request request;
  try {
    RequestReader reader(body);
    request.op = reader.op();
    request.arguments = read_arguments_of(reader);
    request.id = reader.id();
    request.session = reader.session();
    request.fold = reader.fold();
  } catch (const Refusal& refusal) {
    request.refusal = refusal;
    reread_refused(body, request);
  }
  return request;
}

}  // namespace jobstream::codec
