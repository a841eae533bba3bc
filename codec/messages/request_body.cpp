#include "codec/messages/request_body.hpp"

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

RequestReader::RequestReader(std::string_view body) : body_(body), cursor_(body, max_request_depth) {
  Cursor at_op = find_field("op");
  const std::string_view name = read_string(at_op, "op");
  op_ = parse_enum<Op>(name).value_or(Op::unknown);
  if (op_ == Op::unknown) throw Refusal(Code::unknown_op, "there is no op " + excerpt(name));
}

Cursor RequestReader::find_field(std::string_view wanted) const {
  Cursor cursor(body_, max_request_depth);
  for (auto left = cursor.enter_map().value_or(0); left > 0; --left) {
    if (cursor.take_string() == wanted) return cursor;
    cursor.take_value();
  }
  reject_missing(wanted);
}

}  // namespace jobstream::codec
