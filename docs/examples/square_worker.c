// Squares numbers, on the C API and msgpack-c.
//   cc square_worker.c $(pkg-config --cflags --libs jobstream msgpack)
#include <jobstream.h>
#include <msgpack.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static void check(jobstream_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", error->message);
  _Exit(1);
}

static bool read_n(jobstream_bytes variables, int64_t* n) {
  msgpack_unpacked map;
  msgpack_unpacked_init(&map);
  bool found = false;
  const bool unpacked = msgpack_unpack_next(&map, variables.data, variables.size, NULL) == MSGPACK_UNPACK_SUCCESS;
  for (uint32_t index = 0; unpacked && !found && index < map.data.via.map.size; ++index) {
    const msgpack_object_kv entry = map.data.via.map.ptr[index];
    *n = entry.val.via.i64;
    found = entry.key.via.str.size == 1 && entry.key.via.str.ptr[0] == 'n' &&
            ((entry.val.type == MSGPACK_OBJECT_POSITIVE_INTEGER && entry.val.via.u64 <= INT32_MAX) ||
             (entry.val.type == MSGPACK_OBJECT_NEGATIVE_INTEGER && *n >= INT32_MIN));
  }
  msgpack_unpacked_destroy(&map);
  return found;
}

static void square(jobstream_gateway* gateway, const jobstream_gateway_event* job) {
  jobstream_report report = {.struct_size = sizeof report, .job = job->job};
  msgpack_sbuffer result;
  msgpack_sbuffer_init(&result);
  int64_t n = 0;
  if (read_n(job->variables, &n)) {
    msgpack_packer packer;
    msgpack_packer_init(&packer, &result, msgpack_sbuffer_write);
    msgpack_pack_map(&packer, 1);
    msgpack_pack_str_with_body(&packer, "square", strlen("square"));
    msgpack_pack_int64(&packer, n * n);
    report.variables = (jobstream_bytes){result.data, result.size};
  } else {
    report.action = JOBSTREAM_FAIL;
    report.error = jobstream_text("n must be a 32-bit integer");
  }
  check(jobstream_gateway_report(gateway, &report, 1));
  msgpack_sbuffer_destroy(&result);
}

int main(int argc, char** argv) {
  jobstream_gateway* gateway = NULL;
  check(jobstream_gateway_new(NULL, &gateway));
  const jobstream_worker worker = {
      .struct_size = sizeof worker, .id = jobstream_text("squarer"), .job_type = jobstream_text("square")};
  check(jobstream_gateway_add_worker(gateway, &worker));
  check(jobstream_gateway_add_sidecar(gateway, jobstream_text(argc > 1 ? argv[1] : "127.0.0.1:5570")));

  for (bool has_ended = false; !has_ended;) {
    poll(&(struct pollfd){.fd = jobstream_gateway_fd(gateway), .events = POLLIN}, 1, -1);
    jobstream_gateway_event events[64];
    size_t count = 0;
    check(jobstream_gateway_poll(gateway, events, sizeof events[0], 64, &count));
    for (const jobstream_gateway_event* event = events; event < events + count; ++event) {
      if (event->kind == JOBSTREAM_JOB) square(gateway, event);
      if (event->kind == JOBSTREAM_ENDED) has_ended = true;
      if (event->message.size > 0) fprintf(stderr, "%.*s\n", (int)event->message.size, event->message.data);
    }
  }
  jobstream_gateway_free(gateway);
  return 1;  // It never closes, so it has given up.
}
