/* The C API of jobstream's two clients, for C programs and for bindings to other languages.
 *
 * - Each client heartbeats and recovers on threads of its own, and never calls the host. Wait until its descriptor is
 *   readable, then poll its events.
 * - Any thread may call any function, except that one thread at a time polls a client, and none uses it once it is
 *   freed. Only the functions that say so wait.
 * - Inputs are copied. Texts are UTF-8, and values are MessagePack maps with string keys; no bytes mean an empty map.
 * - Zero a struct, set its `struct_size`, and then the fields that you need: zero always means the default. Later
 *   releases append fields. An older library refuses a struct only if it sets a field that the library lacks.
 */
#ifndef JOBSTREAM_H
#define JOBSTREAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Not terminated by a zero byte. */
typedef struct jobstream_bytes {
  const char* data;
  size_t size;
} jobstream_bytes;

static inline jobstream_bytes jobstream_text(const char* text) {
  const jobstream_bytes bytes = {text, strlen(text)};
  return bytes;
}

/* A job's key is its text if it has one, and otherwise its number. */
typedef struct jobstream_key {
  uint64_t number;
  jobstream_bytes text;
} jobstream_key;

/* A function that can fail returns null, or one of these for jobstream_free(). */
typedef struct jobstream_error {
  /* "invalid" for a bad argument, "closed", "forked" in a child of the client's process, "system", or the code of the
   * notice with which the client gave up. */
  const char* code;
  const char* message;
  /* In a call with a list, the item that failed. Those before it have taken effect, and the others have not. */
  size_t index;
} jobstream_error;

void jobstream_free(const void* memory);
/* Such as "0.1.0". */
const char* jobstream_version(void);

typedef struct jobstream_connection {
  size_t struct_size;
  jobstream_bytes name;           /* default: one that is unique to the client */
  jobstream_bytes namespace_name; /* default: "default" */
  uint64_t session_timeout_ms;    /* default: the sidecar's */
  jobstream_bytes secret_key_file;
  jobstream_bytes server_key_file;
  jobstream_bytes second_server_key_file;
} jobstream_connection;

/* The `kind` of an event. Ignore kinds that you do not know. */
enum {
  /* Notices, which have `endpoint`, `code` and `message`. */
  JOBSTREAM_CONNECTED = 1,
  JOBSTREAM_DISCONNECTED = 2, /* The client keeps trying. */
  JOBSTREAM_REFUSED = 3,      /* One request was refused, and the session goes on. */
  JOBSTREAM_REJECTED = 4,     /* The sidecar has refused the client itself. */
  JOBSTREAM_LEFT = 5,         /* The client has left that sidecar, as it was asked to. */
  /* The client has no sidecar left: it has closed, or it has given up, and then `code` and `message` say why. */
  JOBSTREAM_ENDED = 6,

  /* A gateway's. */
  JOBSTREAM_JOB = 16,     /* It takes a slot until it is reported. */
  JOBSTREAM_REVOKED = 17, /* Stop the job's work, and report it all the same. */
  /* What became of a report with `wants_fate`. */
  JOBSTREAM_STORED = 18,
  JOBSTREAM_SUPERSEDED = 19,
  JOBSTREAM_FATE_UNKNOWN = 20,

  /* A broker's. Each accepted offer gets exactly one of the first four. */
  JOBSTREAM_COMPLETED = 32,
  JOBSTREAM_FAILED = 33,
  JOBSTREAM_RETURNED = 34,
  JOBSTREAM_ABANDONED = 35,
  JOBSTREAM_PROGRESS = 36,
  JOBSTREAM_CONTROL = 37
};

/* ---- Gateways ---- */

typedef struct jobstream_gateway jobstream_gateway;

typedef struct jobstream_worker {
  size_t struct_size;
  jobstream_bytes id; /* required, and unique in the gateway */
  jobstream_bytes job_type;
  uint64_t user_data; /* comes back with each of its jobs */
  uint32_t capacity;  /* default: 32 */
  bool paused;        /* starts with a capacity of 0 */
  bool auto_extend;   /* extends each lease until its job is reported */
  bool all_tenants;
  bool reclaim_is_fixed; /* holds the jobs of a broken session for exactly `reclaim_ms`, even if that is 0 */
  uint64_t reclaim_ms;   /* default: 20, and longer for a job that has run for longer */
  uint64_t lease_ms;     /* default: five minutes */
  jobstream_bytes worker_name;
  jobstream_bytes shares_capacity_with; /* another worker's ID */
  const jobstream_bytes* tenants;       /* default: the default tenant */
  size_t tenant_count;
  const jobstream_bytes* fetch_variables; /* default: all */
  size_t fetch_variable_count;
} jobstream_worker;

typedef struct jobstream_gateway_event {
  uint64_t kind;
  uint64_t job; /* names the activation in later events and calls, and is never used again */
  /* Of a JOBSTREAM_JOB. */
  uint64_t user_data;
  uint32_t attempt;
  int32_t priority;
  jobstream_key key;
  jobstream_bytes job_type;
  jobstream_bytes tenant;
  jobstream_bytes broker;
  jobstream_bytes headers;
  jobstream_bytes variables;
  jobstream_bytes checkpoint;
  /* Of a notice. */
  jobstream_bytes endpoint;
  jobstream_bytes code;
  jobstream_bytes message;
} jobstream_gateway_event;

/* The `action` of a report. */
enum {
  JOBSTREAM_COMPLETE = 0,
  JOBSTREAM_FAIL = 1,
  JOBSTREAM_RELEASE = 2, /* The job goes back to its queue. */
  JOBSTREAM_FORFEIT = 3  /* The same, but it counts as a lost attempt. */
};

typedef struct jobstream_report {
  size_t struct_size;
  uint64_t job;
  uint32_t action;
  bool wants_fate;
  bool has_retry_after;
  jobstream_bytes variables;
  /* Of a failure. */
  jobstream_bytes error;
  jobstream_bytes code;
  uint64_t retry_after_ms;
} jobstream_report;

/* `connection` may be null. */
jobstream_error* jobstream_gateway_new(const jobstream_connection* connection, jobstream_gateway** gateway);
/* Leaves at once, and waits for that. To let jobs finish, close first and poll until JOBSTREAM_ENDED. */
void jobstream_gateway_free(jobstream_gateway* gateway);
/* Readable while events may be waiting. Neither read it nor close it. */
int jobstream_gateway_fd(const jobstream_gateway* gateway);
/* Fills up to `capacity` events of `event_size` bytes each. What they point to lasts until the next poll. */
jobstream_error* jobstream_gateway_poll(jobstream_gateway* gateway, jobstream_gateway_event* events, size_t event_size,
                                        size_t capacity, size_t* count);

jobstream_error* jobstream_gateway_add_sidecar(jobstream_gateway* gateway, jobstream_bytes endpoint);
jobstream_error* jobstream_gateway_remove_sidecar(jobstream_gateway* gateway, jobstream_bytes endpoint,
                                                  uint64_t grace_ms);
/* Serves every address of `name:port`. */
jobstream_error* jobstream_gateway_discover(jobstream_gateway* gateway, jobstream_bytes name);
jobstream_error* jobstream_gateway_add_worker(jobstream_gateway* gateway, const jobstream_worker* worker);
jobstream_error* jobstream_gateway_set_capacity(jobstream_gateway* gateway, jobstream_bytes worker_id,
                                                uint32_t capacity);
jobstream_error* jobstream_gateway_remove_worker(jobstream_gateway* gateway, jobstream_bytes worker_id);
jobstream_error* jobstream_gateway_set_result_memory(jobstream_gateway* gateway, size_t limit_bytes);
/* Takes no more jobs, and revokes those that still run after `grace_ms`. A later call can shorten the grace. */
jobstream_error* jobstream_gateway_close(jobstream_gateway* gateway, uint64_t grace_ms);

/* These do nothing about a job that has been reported. The reports of one call share their requests. */
jobstream_error* jobstream_gateway_report(jobstream_gateway* gateway, const jobstream_report* reports, size_t count);
jobstream_error* jobstream_gateway_extend(jobstream_gateway* gateway, uint64_t job, uint64_t lease_ms);
jobstream_error* jobstream_gateway_progress(jobstream_gateway* gateway, uint64_t job, jobstream_bytes value);
jobstream_error* jobstream_gateway_max_result_bytes(jobstream_gateway* gateway, uint64_t job, size_t* limit_bytes);

/* ---- Brokers ---- */

typedef struct jobstream_broker jobstream_broker;
/* The brokers of a group share its threads, and one connection for each endpoint and key. */
typedef struct jobstream_group jobstream_group;

typedef struct jobstream_broker_options {
  size_t struct_size;
  jobstream_bytes endpoint; /* default: "127.0.0.1:5570" */
  jobstream_group* group;
  uint64_t term; /* claims the connection's name at every sidecar */
  bool confirms; /* gateways keep each result until it is confirmed */
  bool create_namespace;
  bool wants_progress;
  bool wants_controls;
  size_t max_pending_jobs;         /* for each job type and tenant; default: 16,384 */
  size_t max_pending_bytes;        /* default: 64 MiB */
  const jobstream_bytes* controls; /* as earlier JOBSTREAM_CONTROL events gave them */
  size_t control_count;
} jobstream_broker_options;

typedef struct jobstream_offer {
  size_t struct_size;
  jobstream_key key;
  jobstream_bytes job_type;
  jobstream_bytes tenant;
  jobstream_bytes headers;
  jobstream_bytes variables;
  jobstream_bytes checkpoint;
  jobstream_bytes concurrency_key;
  uint32_t concurrency_limit; /* default: 1 */
  int32_t priority;
  uint32_t run;    /* tells a retry from the runs before it */
  bool again;      /* an earlier process of this broker may have offered the job */
  uint64_t stream; /* offers the job to that stream alone */
} jobstream_offer;

/* What became of an offer. */
enum {
  JOBSTREAM_ACCEPTED = 0,
  JOBSTREAM_DUPLICATE = 1, /* The key has no outcome yet. */
  JOBSTREAM_BUSY = 2       /* Too many such jobs have no outcome, or outcomes wait. Offer it again after a poll. */
};

typedef struct jobstream_broker_event {
  uint64_t kind;
  jobstream_key key;
  uint64_t run;
  /* A result, a progress value, or a control as the protocol writes it. */
  jobstream_bytes variables;
  jobstream_bytes checkpoint;
  /* Each is -1 if it is not known. */
  int64_t retry_after_ms;
  int64_t waited_ms;
  int64_t ran_ms;
  jobstream_bytes endpoint;
  jobstream_bytes code;    /* of a failure or a notice, or the reason why the job was returned */
  jobstream_bytes message; /* a failure's error, or a notice's sentence */
} jobstream_broker_event;

jobstream_error* jobstream_group_new(jobstream_group** group);
/* Its threads last until its brokers are freed too. */
void jobstream_group_free(jobstream_group* group);

/* `connection` and `options` may be null. The next three are as a gateway's. */
jobstream_error* jobstream_broker_new(const jobstream_connection* connection, const jobstream_broker_options* options,
                                      jobstream_broker** broker);
void jobstream_broker_free(jobstream_broker* broker);
int jobstream_broker_fd(const jobstream_broker* broker);
jobstream_error* jobstream_broker_poll(jobstream_broker* broker, jobstream_broker_event* events, size_t event_size,
                                       size_t capacity, size_t* count);

/* Writes one of `admissions` for each offer. */
jobstream_error* jobstream_broker_offer(jobstream_broker* broker, const jobstream_offer* offers, size_t count,
                                        uint8_t* admissions);
jobstream_error* jobstream_broker_cancel(jobstream_broker* broker, const jobstream_key* key);
/* Says that a JOBSTREAM_COMPLETED or JOBSTREAM_FAILED outcome is stored. */
jobstream_error* jobstream_broker_confirm(jobstream_broker* broker, const jobstream_key* key, uint64_t run);
/* A duration of 0 pauses the type until it is resumed, and a rate of 0 lifts its limit. */
jobstream_error* jobstream_broker_pause(jobstream_broker* broker, jobstream_bytes job_type, uint64_t duration_ms);
jobstream_error* jobstream_broker_resume(jobstream_broker* broker, jobstream_bytes job_type);
jobstream_error* jobstream_broker_limit(jobstream_broker* broker, jobstream_bytes job_type, double per_second);
/* Waits for the array `streams` of the protocol's find_workers, whose data is for jobstream_free(). An empty `tenant`
 * means any. */
jobstream_error* jobstream_broker_streams(jobstream_broker* broker, jobstream_bytes job_type, jobstream_bytes tenant,
                                          uint64_t timeout_ms, jobstream_bytes* streams);
/* Ends the session. The jobs that are left become JOBSTREAM_ABANDONED, and JOBSTREAM_ENDED follows. */
jobstream_error* jobstream_broker_close(jobstream_broker* broker);

#ifdef __cplusplus
}
#endif

#endif
