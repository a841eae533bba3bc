package example;

import java.io.IOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.msgpack.value.Value;
import org.zeromq.SocketType;
import org.zeromq.ZContext;
import org.zeromq.ZMQ;

/** One session's sockets. With one request at a time, a lost reply is a timeout. */
final class Session implements AutoCloseable {
  /** Whatever calls for a new session. */
  static final class Doubt extends Exception {
    private static final long serialVersionUID = 1;

    Doubt(String cause) {
      super(cause);
    }
  }

  private static final Set<String> PASSING_REFUSALS =
      Set.of("unknown_session", "unknown_namespace", "limit_exceeded");

  final ZMQ.Socket pushes;
  private final ZMQ.Socket commands;
  private final String endpoint;
  private Map<String, Value> welcome = Map.of();
  private long seq;
  private long heardAtNanos;

  /** The keys are null for a sidecar without any. */
  Session(ZContext context, String endpoint, Keys keys) {
    this.endpoint = endpoint;
    commands = context.createSocket(SocketType.REQ);
    pushes = context.createSocket(SocketType.SUB);
    for (ZMQ.Socket socket : new ZMQ.Socket[] {commands, pushes}) {
      socket.setIPv6(endpoint.contains("["));
      socket.setSendTimeOut(2_000);
      socket.setReceiveTimeOut(2_000);
      if (keys != null) {
        keys.applyTo(socket);
      }
    }
    // This is also the worker ID.
    commands.setIdentity(UUID.randomUUID().toString().getBytes(StandardCharsets.US_ASCII));
  }

  void hello(String name) throws Doubt, IOException {
    commands.connect(endpoint);
    welcome = call("hello", Map.of("version", 1, "role", "gateway", "name", name));
    commands.setReceiveTimeOut(timeoutMs());
  }

  void subscribe() {
    String dialledHost = URI.create(endpoint).getAuthority().replaceFirst(":\\d+$", "");
    pushes.connect(
        welcome.get("push").toString().replaceFirst("(?<=//)(0\\.0\\.0\\.0|\\[::])", dialledHost));
    pushes.subscribe(welcome.get("topic").toString());
    heardAtNanos = System.nanoTime();
  }

  Map<String, Value> call(String op, Map<String, ?> fields) throws Doubt, IOException {
    Map<String, Object> request = new HashMap<>(fields);
    request.put("op", op);
    if (!welcome.isEmpty()) {
      request.put("session", welcome.get("session"));
    }
    byte[] bytes = commands.send(Messages.encode(request)) ? commands.recv() : null;
    if (bytes == null) {
      throw new Doubt(op + " had no reply");
    }
    Map<String, Value> reply = Messages.decode(bytes);
    if (!reply.containsKey("code")) {
      return reply;
    }
    if (PASSING_REFUSALS.contains(reply.get("code").toString())) {
      throw new Doubt(reply.get("message").toString());
    }
    throw new IllegalStateException(op + " was refused: " + reply.get("message"));
  }

  /** Does not wait. The map is empty if no push has come. */
  Map<String, Value> receivePush() throws Doubt, IOException {
    if (pushes.recv(ZMQ.DONTWAIT) == null) { // the topic
      if ((System.nanoTime() - heardAtNanos) / 1_000_000 > timeoutMs()) {
        throw new Doubt("the push socket is silent");
      }
      return Map.of();
    }
    heardAtNanos = System.nanoTime();
    Map<String, Value> push = Messages.decodePush(pushes.recv());
    if (push.containsKey("ended")) {
      throw new Doubt(push.get("ended").toString());
    }
    if (push.get("seq").asIntegerValue().asLong() != ++seq) {
      throw new Doubt("a push was lost");
    }
    return push;
  }

  int heartbeatMs() {
    return welcome.get("heartbeat_ms").asIntegerValue().asInt();
  }

  private int timeoutMs() {
    return welcome.get("session_timeout_ms").asIntegerValue().asInt();
  }

  @Override
  public void close() {
    commands.close();
    pushes.close();
  }
}
