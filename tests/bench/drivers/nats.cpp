// NATS core as a queue group with replies, and JetStream as a work queue in memory, through libnats.

#include <nats/nats.h>

#include <list>

#include "tests/bench/drivers/load.hpp"
#include "tests/bench/drivers/process.hpp"
#include "tests/bench/drivers/roles.hpp"
#include "tests/bench/drivers/tally.hpp"

namespace bench {
namespace {

// Short subjects, since each message carries them. One reply subject for all jobs stays in the server's match cache.
constexpr const char* job_subject = "j";
constexpr const char* reply_subject = "r";
constexpr const char* queue_group = "w";
constexpr int io_buffer_bytes = 64 * 1024;

using Handler = std::function<void(natsMsg*)>;

void check(natsStatus status) {
  if (status != NATS_OK) fail(std::string("NATS: ") + natsStatus_GetText(status));
}

natsConnection* connect(const Flags& flags) {
  natsOptions* options = nullptr;
  check(natsOptions_Create(&options));
  check(natsOptions_SetURL(options, ("nats://" + flags.server).c_str()));
  check(natsOptions_SetSendAsap(options, flags.send_asap));
  check(natsOptions_SetIOBufSize(options, io_buffer_bytes));
  natsConnection* connection = nullptr;
  check(natsConnection_Connect(&connection, options));
  natsOptions_Destroy(options);
  return connection;
}

void deliver(natsConnection* /*connection*/, natsSubscription* /*subscription*/, natsMsg* message, void* handler) {
  (*static_cast<Handler*>(handler))(message);
  natsMsg_Destroy(message);
}

/// Returns once the server knows of the subscription, which will then drop nothing.
void settle(natsConnection* connection, natsSubscription* subscription) {
  check(natsSubscription_SetPendingLimits(subscription, -1, -1));
  check(natsConnection_Flush(connection));
}

std::string_view data_of(natsMsg* message) {
  return {natsMsg_GetData(message), static_cast<std::size_t>(natsMsg_GetDataLength(message))};
}

void publish(natsConnection* connection, const char* subject, std::string_view data) {
  check(natsConnection_Publish(connection, subject, data.data(), static_cast<int>(data.size())));
}

void publish_request(natsConnection* connection, std::string_view record) {
  check(natsConnection_PublishRequest(connection, job_subject, reply_subject, record.data(),
                                      static_cast<int>(record.size())));
}

// It asks for no acknowledgement from the stream: the worker's reply proves more, and JetStream is spared a message.
void publish_to_stream(natsConnection* connection, std::string_view record) {
  publish(connection, job_subject, record);
}

void produce(const Flags& flags, void (*send)(natsConnection*, std::string_view)) {
  Load load(flags);
  Record first_record(flags);
  Record later_record(flags);
  natsConnection* connection = connect(flags);
  Handler on_reply = [&](natsMsg* reply) {
    if (data_of(reply).size() != key_bytes) fail("NATS: no worker answered");
    if (const auto next = load.finish(key_of(data_of(reply)))) send(connection, later_record.encode(*next));
  };
  natsSubscription* replies = nullptr;
  check(natsConnection_Subscribe(&replies, connection, reply_subject, deliver, &on_reply));
  settle(connection, replies);
  load.run([&] { load.start([&](Ticket ticket) { send(connection, first_record.encode(ticket)); }); });
}

void add_work_queue(jsCtx* jetstream) {
  const char* subject = job_subject;
  jsStreamConfig config;
  check(jsStreamConfig_Init(&config));
  config.Name = "J";
  config.Subjects = &subject;
  config.SubjectsLen = 1;
  config.Retention = js_WorkQueuePolicy;
  config.Storage = js_MemoryStorage;
  check(js_AddStream(nullptr, jetstream, &config, nullptr, nullptr));
}

}  // namespace

void nats_producer(const Flags& flags) { produce(flags, publish_request); }

void nats_worker(const Flags& flags) {
  Tally tally(flags);
  std::list<Handler> handlers;
  while (handlers.size() < flags.gateways) {
    natsConnection* connection = connect(flags);
    Handler& on_job = handlers.emplace_back([&tally, connection](natsMsg* job) {
      tally.handle(data_of(job).substr(key_bytes));
      publish(connection, natsMsg_GetReply(job), data_of(job).substr(0, key_bytes));
    });
    natsSubscription* jobs = nullptr;
    check(natsConnection_QueueSubscribe(&jobs, connection, job_subject, queue_group, deliver, &on_job));
    settle(connection, jobs);
  }
  tally.run();
}

void jetstream_producer(const Flags& flags) { produce(flags, publish_to_stream); }

// A push consumer, which never waits for a fetch. Acknowledgements and replies are buffered.
void jetstream_worker(const Flags& flags) {
  Tally tally(flags);
  natsConnection* connection = connect(flags);
  jsCtx* jetstream = nullptr;
  check(natsConnection_JetStream(&jetstream, connection, nullptr));
  add_work_queue(jetstream);
  Handler on_job = [&](natsMsg* job) {
    tally.handle(data_of(job).substr(key_bytes));
    check(natsMsg_Ack(job, nullptr));
    publish(connection, reply_subject, data_of(job).substr(0, key_bytes));
  };
  jsSubOptions options;
  check(jsSubOptions_Init(&options));
  options.Queue = queue_group;
  options.ManualAck = true;
  options.Config.AckPolicy = js_AckExplicit;
  options.Config.MaxAckPending = static_cast<std::int64_t>(flags.capacity);
  natsSubscription* jobs = nullptr;
  check(js_Subscribe(&jobs, jetstream, job_subject, deliver, &on_job, nullptr, &options, nullptr));
  settle(connection, jobs);
  tally.run();
}

}  // namespace bench
