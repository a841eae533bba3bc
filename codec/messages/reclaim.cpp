#include "codec/messages/reclaim.hpp"

namespace jobstream::codec {
namespace {

Claim read_claim(Cursor& cursor) {
  Claim claim;
  std::optional<KeyView> key;
  read_fields(cursor, "the item", [&](std::string_view name) {
    if (name == "broker") claim.broker = read_name(cursor, name);
    if (name == "key") key = read_key(cursor, name);
    if (name == "lease_ms") claim.lease = read_millis(cursor, name, Millis(1), max_lease);
    if (name == "run") claim.run = read_run(cursor, name);
    if (name == "ran_ms") claim.ran = read_millis(cursor, name, Millis(0), max_lease);
    if (name == "reported_as") claim.reported_as = read_unsigned(cursor, name, 1);
    if (name == "concurrency_key") claim.concurrency_key = read_label(cursor, name);
  });
  require(!claim.broker.empty(), "broker");
  if (!key) reject_missing("key");
  claim.key = *key;
  return claim;
}

}  // namespace

void write_claim(Buffer& out, const Claim& claim) {
  Writer writer(out);
  writer.map(2 + count_present(claim.lease.has_value(), claim.run != unknown_run, claim.ran > Millis(0),
                               claim.reported_as != 0, !claim.concurrency_key.empty()));
  writer.field("broker", claim.broker).field("key", claim.key);
  if (claim.lease) writer.field("lease_ms", *claim.lease);
  if (claim.run != unknown_run) writer.field("run", claim.run);
  if (claim.ran > Millis(0)) writer.field("ran_ms", claim.ran);
  if (claim.reported_as != 0) writer.field("reported_as", claim.reported_as);
  if (!claim.concurrency_key.empty()) writer.field("concurrency_key", claim.concurrency_key);
}

List<Claim> read_claims(RequestReader& request) { return request.read_list("jobs", read_claim); }

void write_result(ReplyWriter& reply, const Reclaimed& reclaimed) {
  Writer& writer = reply.start_field("leases").array(reclaimed.leases.size());
  for (const auto& lease : reclaimed.leases) lease ? writer.put(*lease) : writer.nil();
}

}  // namespace jobstream::codec
