package example;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.msgpack.value.Value;
import org.zeromq.ZContext;
import org.zeromq.ZMQ;

/** A gateway that squares numbers, on the bare protocol. */
public final class Gateway {
  private static final String NAME = "java-" + UUID.randomUUID();
  private static final int CAPACITY = 8;
  private static final Map<String, ?> PROPERTIES = Map.of("lease_ms", 600_000, "reclaim_ms", 2_000);

  /** Jobs run here, so that the main thread is free to heartbeat. */
  private final Executor threads = Executors.newFixedThreadPool(CAPACITY, Gateway::newDaemon);

  /** A job that finishes wakes the main thread. */
  private final Pipe finished = Pipe.open();

  private final List<Job> unreported = new ArrayList<>();
  private final ZContext context = new ZContext();

  private Gateway() throws IOException {
    finished.source().configureBlocking(false);
  }

  public static void main(String[] arguments) throws IOException, InterruptedException {
    if (arguments.length != 1 && arguments.length != 3) {
      System.err.println(
          "usage: java -jar gateway.jar tcp://HOST:PORT [SECRET-KEY-FILE SERVER-KEY-FILE]");
      System.exit(2);
    }
    Keys keys =
        arguments.length == 3 ? Keys.read(Path.of(arguments[1]), Path.of(arguments[2])) : null;
    new Gateway().run(arguments[0], keys);
  }

  /** In doubt, opens a new session: at once the first time, and then after pauses that grow. */
  private void run(String endpoint, Keys keys) throws IOException, InterruptedException {
    for (long pauseMs = 0; ; pauseMs = Math.min(2 * pauseMs + 50, 2_000)) {
      long startedAtNanos = System.nanoTime();
      try (Session session = new Session(context, endpoint, keys)) {
        open(session);
        serve(session);
      } catch (Session.Doubt doubt) {
        System.err.println("opening a new session with " + endpoint + ": " + doubt.getMessage());
      }
      if ((System.nanoTime() - startedAtNanos) / 1_000_000 > 5_000) {
        pauseMs = 0;
      }
      Thread.sleep((long) (pauseMs * (0.5 + Math.random() / 2)));
    }
  }

  private void open(Session session) throws Session.Doubt, IOException {
    session.hello(NAME);
    session.call(
        "add_worker", Map.of("job_type", "square", "capacity", CAPACITY, "properties", PROPERTIES));
    for (Job job : List.copyOf(unreported)) {
      Value leases = session.call("reclaim", Map.of("jobs", List.of(job.claim))).get("leases");
      job.lease = leases.asArrayValue().get(0);
      if (job.lease.isNilValue()) {
        unreported.remove(job); // it is no longer ours
      }
    }
    session.subscribe();
  }

  private void serve(Session session) throws Session.Doubt, IOException {
    try (ZMQ.Poller poller = context.createPoller(2)) {
      poller.register(session.pushes, ZMQ.Poller.POLLIN);
      poller.register(finished.source(), ZMQ.Poller.POLLIN);
      while (true) {
        poller.poll(session.heartbeatMs());
        finished.source().read(ByteBuffer.allocate(CAPACITY));
        startJobs(session.receivePush());
        reportFinishedJobs(session);
        session.call("heartbeat", Map.of());
      }
    }
  }

  /** {@code revoked} needs no code: each job is reported all the same, which frees its slot. */
  private void startJobs(Map<String, Value> push) {
    for (Value each : Messages.list(push.get("groups"))) {
      Map<String, Value> group = Messages.fields(each);
      for (Value pushed : Messages.list(group.get("jobs"))) {
        Job job = new Job(group.get("broker"), Messages.fields(pushed));
        unreported.add(job);
        threads.execute(() -> runAndWake(job));
      }
    }
  }

  private void runAndWake(Job job) {
    job.run();
    try {
      finished.sink().write(ByteBuffer.allocate(1));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private void reportFinishedJobs(Session session) throws Session.Doubt, IOException {
    for (Job job : unreported.stream().filter(each -> each.outcome != null).toList()) {
      Map<String, Object> item = new HashMap<>(job.outcome.item());
      item.put("lease", job.lease);
      session.call(job.outcome.op(), Map.of("jobs", List.of(item)));
      unreported.remove(job);
    }
  }

  /** So that an exception in the main thread ends the process. */
  private static Thread newDaemon(Runnable work) {
    Thread thread = new Thread(work);
    thread.setDaemon(true);
    return thread;
  }
}
