// Feeds a sidecar from the Redis stream `jobs`, and appends each entry's outcome to the stream `results`.
// All state is in Redis, so it may be killed at any moment; on an error it exits, to be started again.
// Usage: redis_adapter REDIS_HOST REDIS_PORT SIDECAR NAME
#include <hiredis.h>

#include <cstdlib>
#include <iostream>
#include <jobstream/broker.hpp>
#include <span>

namespace {

using jobstream::Outcome;
using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

/// Leaves at once and from any thread. What is unacknowledged stays pending for the next run.
[[noreturn]] void crash(std::string_view problem) {
  std::cerr << "redis_adapter: " << problem << '\n';
  std::_Exit(1);
}

/// One connection, for one thread.
class Redis {
 public:
  Redis(const char* host, int port) : context_(redisConnect(host, port), redisFree) {
    if (!context_ || context_->err != 0) crash(context_ ? context_->errstr : "out of memory");
  }

  template <class... Arguments>
  Reply call(const char* format, Arguments... arguments) {
    Reply reply(static_cast<redisReply*>(redisCommand(context_.get(), format, arguments...)), freeReplyObject);
    if (!reply) crash(context_->errstr);
    // BUSYGROUP says that an earlier run has created the group.
    if (reply->type == REDIS_REPLY_ERROR && !std::string_view(reply->str).starts_with("BUSYGROUP")) crash(reply->str);
    return reply;
  }

 private:
  std::unique_ptr<redisContext, decltype(&redisFree)> context_;
};

std::span<redisReply*> items_of(const redisReply& reply) { return {reply.element, reply.elements}; }

/// One script, so that no kill can part an acknowledgement from its result.
void finish(Redis& redis, const std::string& id, const char* outcome, const std::string& detail) {
  constexpr const char* script = R"(
    redis.call('XADD', KEYS[2], '*', 'id', ARGV[1], 'outcome', ARGV[2], 'detail', ARGV[3])
    redis.call('XACK', KEYS[1], 'jobstream', ARGV[1]))";
  redis.call("EVAL %s 2 jobs results %s %s %b", script, id.c_str(), outcome, detail.data(), detail.size());
}

void record(Redis& redis, const Outcome& outcome) {
  const std::string& id = outcome.key.text();
  if (outcome.kind == Outcome::Kind::completed) return finish(redis, id, "completed", outcome.variables.to_json());
  if (outcome.kind == Outcome::Kind::failed) return finish(redis, id, "failed", outcome.error);
  // An abandoned job has had no final event, so its entry must stay pending.
  if (outcome.kind == Outcome::Kind::returned) finish(redis, id, "returned", outcome.reason);
}

/// An entry's ID is never reused, which makes it a good key.
jobstream::Offer to_offer(const std::string& id, std::span<redisReply*> fields, bool again) {
  jobstream::Offer offer{.key = id, .job_type = "", .again = again};
  for (std::size_t index = 0; index + 1 < fields.size(); index += 2) {
    const std::string_view name(fields[index]->str, fields[index]->len);
    const std::string_view value(fields[index + 1]->str, fields[index + 1]->len);
    if (name == "job_type") offer.job_type = value;
    if (name == "variables") offer.variables = jobstream::Variables::from_json(value);
  }
  return offer;
}

[[noreturn]] void feed(Redis& redis, jobstream::GatewayStreamer& streamer, const char* consumer) {
  redis.call("XGROUP CREATE jobs jobstream 0 MKSTREAM");
  // From "0", Redis repeats what this consumer has read and not acknowledged. Then ">" reads new entries.
  for (std::string cursor = "0";;) {
    const bool again = cursor != ">";
    const Reply reply =
        redis.call("XREADGROUP GROUP jobstream %s COUNT 256 BLOCK 0 STREAMS jobs %s", consumer, cursor.c_str());
    const auto entries = items_of(*reply->element[0]->element[1]);
    for (const redisReply* entry : entries) {
      const std::string id = entry->element[0]->str;
      try {
        streamer.offer(to_offer(id, items_of(*entry->element[1]), again));
      } catch (const std::invalid_argument& error) {
        finish(redis, id, "invalid", error.what());
      }
    }
    if (again) cursor = entries.empty() ? ">" : entries.back()->element[0]->str;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) crash("usage: redis_adapter REDIS_HOST REDIS_PORT SIDECAR NAME");
  Redis reader(argv[1], std::stoi(argv[2]));
  Redis writer(argv[1], std::stoi(argv[2]));
  // One name for the consumer and the broker: the next run finds its entries in Redis and its leases in the sidecar.
  jobstream::GatewayStreamer streamer({.endpoint = argv[3],
                                       .connection = {.name = argv[4]},
                                       .on_outcome =
                                           [&](const Outcome& outcome) {
                                             record(writer, outcome);
                                             streamer.confirm(outcome);
                                           },
                                       .confirms = true});
  feed(reader, streamer, argv[4]);
} catch (const std::exception& error) {
  crash(error.what());
}
