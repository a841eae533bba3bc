#include "codec/messages/request_writer.hpp"

namespace jobstream::codec {

RequestDraft::RequestDraft(Op op, std::size_t expected_bytes) {
  buffer_.make_room(expected_bytes + overhead_bytes);
  map_at_ = Writer(buffer_).open_map();
  field("op", name_of(op));
}

Writer RequestDraft::start_field(std::string_view name) {
  ++fields_;
  Writer(buffer_).put(name);
  return Writer(buffer_);
}

void RequestDraft::start_list(std::string_view name) { list_at_ = start_field(name).open_array(); }

void RequestDraft::drop_last_item() {
  --items_;
  buffer_.resize(last_item_at_);
}

Buffer RequestDraft::finish(std::uint64_t id, std::string_view session) {
  field("id", id);
  if (!session.empty()) field("session", session);
  Writer writer(buffer_);
  writer.set_length(map_at_, fields_);
  if (list_at_) writer.set_length(*list_at_, items_);
  return std::move(buffer_);
}

RequestDraft draft_hello(const Hello& hello) {
  RequestDraft draft(Op::hello);
  draft.field("version", protocol_version).field("role", name_of(hello.role));
  draft.field("name", hello.name).field("namespace", hello.space);
  if (hello.session_timeout) draft.field("session_timeout_ms", *hello.session_timeout);
  if (hello.create) draft.field("create", true);
  if (hello.progress) draft.field("progress", true);
  if (hello.list_remembered) draft.field("list_remembered", true);
  return draft;
}

RequestDraft draft_add_worker(const Registration& registration, std::uint32_t capacity) {
  RequestDraft draft(Op::add_worker);
  draft.field("job_type", registration.job_type).field("capacity", capacity);
  Writer writer = draft.start_field("properties");
  write_properties(writer, registration.properties);
  return draft;
}

void write_properties(Writer& writer, const Properties& properties) {
  writer.map(5).field("lease_ms", properties.lease).field("worker_name", properties.worker_name);
  writer.field("fetch_variables", properties.fetch_variables).field("tenants", properties.tenants);
  writer.field("reclaim_ms", properties.reclaim);
}

[[gnu::flatten]] void write_offered_job(Buffer& out, const OfferedJob& job) {
  Burst burst(
      out, job.key.text.size() + job.job_type.size() + job.tenant.size() + job.headers.size() + job.variables.size());
  BasicWriter writer(burst);
  const bool has_tenant = job.tenant != default_tenant;
  const bool has_headers = job.headers != empty_map;
  writer.map(3 + count_present(has_tenant, has_headers, job.stream.has_value(), job.again, job.run != unknown_run));
  writer.field("key", job.key).field("job_type", job.job_type).field("variables", Packed{job.variables});
  if (has_tenant) writer.field("tenant", job.tenant);
  if (has_headers) writer.field("headers", Packed{job.headers});
  if (job.stream) writer.field("stream", *job.stream);
  if (job.again) writer.field("again", true);
  if (job.run != unknown_run) writer.field("run", job.run);
}

void write_claim(Buffer& out, const Claim& claim) {
  Writer writer(out);
  writer.map(2 + count_present(claim.lease.has_value(), claim.run != unknown_run))
      .field("broker", claim.broker)
      .field("key", claim.key);
  if (claim.lease) writer.field("lease_ms", *claim.lease);
  if (claim.run != unknown_run) writer.field("run", claim.run);
}

[[gnu::flatten]] void write_report(Buffer& out, Op op, const Report& report) {
  Burst burst(out, report.variables.size() + report.error.size() + report.code.value_or("").size());
  BasicWriter writer(burst);
  writer.map(1 + count_present(op == Op::fail, op == Op::extend, !report.variables.empty(), report.code.has_value(),
                               report.retry_after_ms.has_value()));
  writer.field("lease", report.lease);
  if (op == Op::fail) writer.field("error", report.error);
  if (op == Op::extend) writer.field("lease_ms", report.extension);
  if (!report.variables.empty()) writer.field("variables", Packed{report.variables});
  if (report.code) writer.field("code", *report.code);
  if (report.retry_after_ms) writer.field("retry_after_ms", *report.retry_after_ms);
}

}  // namespace jobstream::codec
