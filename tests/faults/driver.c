// The fault suite's gateway on the C API. test_faults.py says what a driver does.
#include <inttypes.h>
#include <jobstream.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { capacity = 2 };

struct slot {
  uint64_t job;  // 0 if it is free
  uint64_t key;
  jobstream_bytes variables;
};

static volatile sig_atomic_t must_close = 0;

static void on_terminate(int signal_number) { must_close = signal_number; }

static void check(jobstream_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", error->message);
  abort();
}

static struct slot* slot_of(struct slot* slots, uint64_t job) {
  for (struct slot* slot = slots; slot < slots + capacity; ++slot) {
    if (slot->job == job) return slot;
  }
  return NULL;
}

static void start(struct slot* slot, const jobstream_gateway_event* job) {
  char* copy = malloc(job->variables.size);
  for (size_t index = 0; index < job->variables.size; ++index) copy[index] = job->variables.data[index];
  *slot = (struct slot){job->job, job->key.number, {copy, job->variables.size}};
  dprintf(STDOUT_FILENO, "started %" PRIu64 "\n", slot->key);
}

static void complete(jobstream_gateway* gateway, struct slot* slot) {
  const jobstream_report report = {.struct_size = sizeof report, .job = slot->job, .variables = slot->variables};
  check(jobstream_gateway_report(gateway, &report, 1));
  free((void*)slot->variables.data);
  *slot = (struct slot){0};
}

int main(int argc, char** argv) {
  sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_terminate}, NULL);
  jobstream_gateway* gateway = NULL;
  check(jobstream_gateway_new(NULL, &gateway));
  const jobstream_worker worker = {.struct_size = sizeof worker,
                                   .id = jobstream_text("w"),
                                   .job_type = jobstream_text("t"),
                                   .capacity = capacity,
                                   .reclaim_ms = 60000};
  check(jobstream_gateway_add_worker(gateway, &worker));
  for (int index = 2; index < argc; ++index) check(jobstream_gateway_add_sidecar(gateway, jobstream_text(argv[index])));

  struct slot slots[capacity] = {0};
  for (jobstream_gateway_event event = {0}; event.kind != JOBSTREAM_ENDED;) {
    poll(&(struct pollfd){.fd = jobstream_gateway_fd(gateway), .events = POLLIN}, 1, 10);
    if (must_close) check(jobstream_gateway_close(gateway, 60000));
    size_t count = 0;
    check(jobstream_gateway_poll(gateway, &event, sizeof event, 1, &count));
    if (count > 0 && event.kind == JOBSTREAM_JOB) start(slot_of(slots, 0), &event);
    struct slot* revoked = count > 0 && event.kind == JOBSTREAM_REVOKED ? slot_of(slots, event.job) : NULL;
    if (revoked != NULL) dprintf(STDOUT_FILENO, "stopped %" PRIu64 "\n", revoked->key);
    for (struct slot* slot = slots; slot < slots + capacity; ++slot) {
      if (slot == revoked || (slot->job != 0 && access(argv[1], F_OK) == 0)) complete(gateway, slot);
    }
  }
  jobstream_gateway_free(gateway);
  return 0;
}
