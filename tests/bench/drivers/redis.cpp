// Redis Streams with a consumer group, through hiredis. Every command is pipelined, and a batch of jobs shares one
// acknowledgement, one trim and one entry in the stream of results.

#include <hiredis/hiredis.h>

#include <algorithm>
#include <memory>
#include <thread>

#include "tests/bench/drivers/load.hpp"
#include "tests/bench/drivers/process.hpp"
#include "tests/bench/drivers/roles.hpp"
#include "tests/bench/drivers/tally.hpp"

namespace bench {
namespace {

/// A quarter of the usual jobs in flight, so that the producer, the server and the worker all have some.
constexpr std::size_t max_batch_jobs = 1024;

using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

class Pipeline {
 public:
  explicit Pipeline(const std::string& server) {
    const std::size_t colon = server.rfind(':');
    context_.reset(redisConnect(server.substr(0, colon).c_str(), std::stoi(server.substr(colon + 1))));
    if (!context_ || context_->err != 0) fail("cannot reach Redis at " + server);
  }

  void add(std::initializer_list<std::string_view> words) { add(std::span(words)); }

  void add(std::span<const std::string_view> words) {
    starts_.clear();
    sizes_.clear();
    for (const std::string_view word : words) {
      starts_.push_back(word.data());
      sizes_.push_back(word.size());
    }
    check(redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), starts_.data(), sizes_.data()));
    ++unanswered_;
  }

  /// Sends what was added, and returns the last command's reply.
  Reply execute() {
    Reply reply(nullptr, freeReplyObject);
    for (; unanswered_ > 0; --unanswered_) {
      void* received = nullptr;
      check(redisGetReply(context_.get(), &received));
      reply.reset(static_cast<redisReply*>(received));
      if (reply->type == REDIS_REPLY_ERROR) fail(std::string("Redis: ") + reply->str);
    }
    return reply;
  }

 private:
  void check(int status) const {
    if (status != REDIS_OK) fail(std::string("Redis: ") + context_->errstr);
  }

  std::unique_ptr<redisContext, decltype(&redisFree)> context_{nullptr, redisFree};
  std::vector<const char*> starts_;
  std::vector<std::size_t> sizes_;
  std::size_t unanswered_ = 0;
};

// A read of one stream answers [[stream, [[id, [field, value]], ...]]].
std::span<redisReply*> entries_of(const Reply& read) {
  const redisReply* entries = read->element[0]->element[1];
  return {entries->element, entries->elements};
}
std::string_view text_of(const redisReply* reply) { return {reply->str, reply->len}; }
std::string_view id_of(const redisReply* entry) { return text_of(entry->element[0]); }
std::string_view value_of(const redisReply* entry) { return text_of(entry->element[1]->element[1]); }

void produce(const Flags& flags, Load& load) {
  Pipeline redis(flags.server);
  Record record(flags);
  const auto send = [&](Ticket ticket) { redis.add({"XADD", "jobs", "*", "v", record.encode(ticket)}); };
  // One batch of results for each worker, so that none waits for the jobs that a longer read would hold back.
  const std::string max_entries = std::to_string(flags.gateways);
  redis.add({"DEL", "results"});
  load.start(send);
  for (std::string last_id = "0";;) {
    redis.add({"XREAD", "COUNT", max_entries, "BLOCK", "0", "STREAMS", "results", last_id});
    const Reply read = redis.execute();
    for (const redisReply* entry : entries_of(read)) {
      last_id = id_of(entry);
      for (std::string_view keys = value_of(entry); !keys.empty(); keys.remove_prefix(key_bytes)) {
        if (const auto next = load.finish(key_of(keys))) send(*next);
      }
    }
  }
}

void work(const Flags& flags, Pipeline redis, Tally& tally) {
  const std::string batch_jobs = std::to_string(std::min(flags.capacity, max_batch_jobs));
  while (true) {
    redis.add({"XREADGROUP", "GROUP", "workers", "w", "COUNT", batch_jobs, "BLOCK", "0", "STREAMS", "jobs", ">"});
    const Reply read = redis.execute();
    std::vector<std::string_view> acknowledgement{"XACK", "jobs", "workers"};
    std::string keys;
    for (const redisReply* entry : entries_of(read)) {
      tally.handle(value_of(entry).substr(key_bytes));
      acknowledgement.push_back(id_of(entry));
      keys += value_of(entry).substr(0, key_bytes);
    }
    redis.add(acknowledgement);
    // A fleet's other workers may hold older entries, but they have read them.
    redis.add({"XTRIM", "jobs", "MINID", "~", acknowledgement.back()});
    redis.add({"XADD", "results", "MAXLEN", "~", "8192", "*", "v", keys});
  }
}

}  // namespace

void redis_producer(const Flags& flags) {
  Load load(flags);
  load.run([&] { produce(flags, load); });
}

void redis_worker(const Flags& flags) {
  Tally tally(flags);
  for (std::size_t index = 0; index < flags.gateways; ++index) {
    Pipeline redis(flags.server);
    // Only the first of a fleet's workers makes the group.
    redis.add({"EVAL", "redis.pcall('XGROUP', 'CREATE', KEYS[1], 'workers', '0', 'MKSTREAM')", "1", "jobs"});
    redis.execute();
    std::thread(work, std::cref(flags), std::move(redis), std::ref(tally)).detach();
  }
  tally.run();
}

}  // namespace bench
