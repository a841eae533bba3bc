#include "codec/messages/reclaim.hpp"

namespace jobstream::codec {
namespace {

Claim read_claim(Cursor& cursor) {
  std::string_view broker;
  std::optional<KeyView> key;
  std::optional<Millis> lease;
  RunId run = unknown_run;
  read_fields(cursor, "the item", [&](std::string_view name) {
    if (name == "broker") broker = read_name(cursor, name);
    if (name == "key") key = read_key(cursor, name);
    if (name == "lease_ms") lease = read_millis(cursor, name, Millis(1), max_lease);
    if (name == "run") run = read_run(cursor, name);
  });
  require(!broker.empty(), "broker");
  if (!key) reject_missing("key");
  return {broker, *key, lease, run};
}

}  // namespace

void write_claim(Buffer& out, const Claim& claim) {
  Writer writer(out);
  writer.map(2 + count_present(claim.lease.has_value(), claim.run != unknown_run))
      .field("broker", claim.broker)
      .field("key", claim.key);
  if (claim.lease) writer.field("lease_ms", *claim.lease);
  if (claim.run != unknown_run) writer.field("run", claim.run);
}

List<Claim> read_claims(RequestReader& request) { return request.read_list("jobs", read_claim); }

void write_result(ReplyWriter& reply, const Reclaimed& reclaimed) {
  Writer& writer = reply.start_field("leases").array(reclaimed.leases.size());
  for (const auto& lease : reclaimed.leases) lease ? writer.put(*lease) : writer.nil();
}

}  // namespace jobstream::codec
