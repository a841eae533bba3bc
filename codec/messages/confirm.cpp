#include "codec/messages/confirm.hpp"

namespace jobstream::codec {
namespace {

[[gnu::flatten]] Confirmation read_confirmation(Cursor& cursor) {
  std::optional<KeyView> key;
  RunId run = unknown_run;
  read_item_fields(cursor, "the item", Field{"key", [&](auto name) { key = read_key(cursor, name); }},
                   Field{"run", [&](auto name) { run = read_run(cursor, name); }});
  if (!key) reject_missing("key");
  return {*key, run};
}

}  // namespace

[[gnu::flatten]] void write_confirmation(Buffer& out, const Confirmation& confirmation) {
  Burst burst(out, confirmation.key.text.size());
  BasicWriter writer(burst);
  writer.map(1 + count_present(confirmation.run != unknown_run)).field("key", confirmation.key);
  if (confirmation.run != unknown_run) writer.field("run", confirmation.run);
}

List<Confirmation> read_confirmations(RequestReader& request) { return request.read_list("jobs", read_confirmation); }

}  // namespace jobstream::codec
