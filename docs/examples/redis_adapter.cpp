// Feeds a sidecar from the Redis stream `jobs`, and appends each entry's outcome to the stream `results`.
// In a Redis Cluster, that stream is `{jobs}:results`, and any node's address will do.
// All state is in Redis, so it may be killed at any moment; on an error it exits, to be started again.
// Usage: redis_adapter REDIS_HOST REDIS_PORT SIDECAR NAME
#include <hiredis.h>
#include <poll.h>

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

bool is_error(const redisReply& reply, std::string_view code) {
  return reply.type == REDIS_REPLY_ERROR && std::string_view(reply.str).starts_with(code);
}

/// One connection, for one thread.
class Redis {
 public:
  Redis(std::string host, int port) : host_(std::move(host)), port_(port) {
    connect();
    // In a cluster, the keys of one script must share a slot, which the braces see to.
    if (fails_with("CROSSSLOT", "EXISTS jobs results")) results_stream_ = "{jobs}:results";
  }

  [[nodiscard]] const char* results_stream() const { return results_stream_; }

  template <class... Arguments>
  Reply call(const char* format, Arguments... arguments) {
    Reply reply = send(format, arguments...);
    if (reply->type == REDIS_REPLY_ERROR) crash(reply->str);
    return reply;
  }

  /// Runs a command that may fail with this code, and with no other.
  bool fails_with(std::string_view code, const char* command) {
    const Reply reply = send(command);
    if (reply->type == REDIS_REPLY_ERROR && !is_error(*reply, code)) crash(reply->str);
    return is_error(*reply, code);
  }

 private:
  void connect() {
    context_.reset(redisConnect(host_.c_str(), port_));
    // Without keepalive, a blocked read would wait for ever on a host that has vanished.
    if (!context_ || context_->err != 0 || redisEnableKeepAlive(context_.get()) != REDIS_OK)
      crash(context_ ? context_->errstr : "out of memory");
  }

  template <class... Arguments>
  Reply send(const char* format, Arguments... arguments) {
    // An idle connection is readable only if Redis has closed it, as its `timeout` does. Look first: once a command is
    // sent it may have run, and so cannot be repeated.
    if (pollfd idle{context_->fd, POLLIN, 0}; poll(&idle, 1, 0) != 0) connect();
    for (int redirects = 0;; ++redirects) {
      Reply reply(static_cast<redisReply*>(redisCommand(context_.get(), format, arguments...)), freeReplyObject);
      if (!reply) crash(context_->errstr);
      if (!is_error(*reply, "MOVED") || redirects == max_redirects) return reply;
      follow(reply->str);
    }
  }

  /// Takes "MOVED SLOT HOST:PORT", where an empty host means the present one.
  void follow(const std::string& moved) {
    const std::size_t host_at = moved.rfind(' ') + 1;
    const std::size_t colon_at = moved.rfind(':');
    if (colon_at > host_at) host_ = moved.substr(host_at, colon_at - host_at);
    port_ = std::stoi(moved.substr(colon_at + 1));
    connect();
  }

  static constexpr int max_redirects = 5;
  std::string host_;
  int port_;
  const char* results_stream_ = "results";
  std::unique_ptr<redisContext, decltype(&redisFree)> context_{nullptr, redisFree};
};

std::span<redisReply*> items_of(const redisReply& reply) { return {reply.element, reply.elements}; }

/// One script, so that no kill can part an acknowledgement from its result.
void finish(Redis& redis, const std::string& id, const char* outcome, const std::string& detail) {
  constexpr const char* script = R"(
    redis.call('XADD', KEYS[2], '*', 'id', ARGV[1], 'outcome', ARGV[2], 'detail', ARGV[3])
    redis.call('XACK', KEYS[1], 'jobstream', ARGV[1]))";
  redis.call("EVAL %s 2 jobs %s %s %s %b", script, redis.results_stream(), id.c_str(), outcome, detail.data(),
             detail.size());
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
  // BUSYGROUP says that an earlier run has created the group.
  redis.fails_with("BUSYGROUP", "XGROUP CREATE jobs jobstream 0 MKSTREAM");
  // From "0", Redis repeats what this consumer has read and not acknowledged. Then ">" reads new entries.
  for (std::string cursor = "0";;) {
    const bool again = cursor != ">";
    const Reply reply =
        redis.call("XREADGROUP GROUP jobstream %s COUNT 256 BLOCK 0 STREAMS jobs %s", consumer, cursor.c_str());
    // A blocked read ends with nil after CLIENT UNBLOCK.
    if (reply->type == REDIS_REPLY_NIL) continue;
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
