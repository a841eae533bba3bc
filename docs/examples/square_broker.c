// Offers one job through the C API, and prints its result as MessagePack in hexadecimal.
//   cc square_broker.c $(pkg-config --cflags --libs jobstream)
#include <jobstream.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static void check(jobstream_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", error->message);
  _Exit(1);
}

int main(int argc, char** argv) {
  const jobstream_broker_options options = {.struct_size = sizeof options,
                                            .endpoint = jobstream_text(argc > 1 ? argv[1] : "127.0.0.1:5570")};
  jobstream_broker* broker = NULL;
  check(jobstream_broker_new(NULL, &options, &broker));
  const jobstream_offer offer = {.struct_size = sizeof offer,
                                 .key.number = 1,
                                 .job_type = jobstream_text("square"),
                                 .variables = jobstream_text("\x81\xa1n\x07")};  // {"n": 7}
  uint8_t admission = 0;
  check(jobstream_broker_offer(broker, &offer, 1, &admission));

  jobstream_broker_event event = {0};
  while (event.key.number != offer.key.number) {
    poll(&(struct pollfd){.fd = jobstream_broker_fd(broker), .events = POLLIN}, 1, -1);
    size_t count = 0;
    check(jobstream_broker_poll(broker, &event, sizeof event, 1, &count));
  }
  for (size_t index = 0; index < event.variables.size; ++index) printf("%02x", (uint8_t)event.variables.data[index]);
  printf("\n");
  jobstream_broker_free(broker);
  return event.kind == JOBSTREAM_COMPLETED ? 0 : 1;
}
