package example;

import java.io.IOException;
import java.math.BigInteger;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.msgpack.value.Value;
import org.msgpack.value.ValueFactory;

/** A job, from its push to its report. It outlives sessions. */
final class Job {
  /** A command, and its item without the lease. */
  record Outcome(String op, Map<String, ?> item) {}

  /** What names the job in a reclaim. The key stays a Value, since it may not fit a long. */
  final Map<String, Value> claim;

  Value lease;
  volatile Outcome outcome;
  private final byte[] variables;

  Job(Value broker, Map<String, Value> pushed) {
    claim = new HashMap<>(pushed);
    claim.keySet().retainAll(Set.of("key", "run", "concurrency_key"));
    claim.put("broker", broker);
    lease = pushed.get("lease");
    variables = pushed.get("variables").asBinaryValue().asByteArray();
  }

  void run() {
    System.out.println("running " + claim.get("key").toJson());
    try {
      outcome = new Outcome("complete", Map.of("variables", square(Messages.decode(variables))));
    } catch (IOException | InterruptedException | RuntimeException error) {
      outcome = new Outcome("fail", Map.of("error", error.toString()));
    }
  }

  private static Map<String, Value> square(Map<String, Value> variables)
      throws InterruptedException {
    if (variables.containsKey("sleep_ms")) {
      Thread.sleep(variables.get("sleep_ms").asIntegerValue().asLong()); // stands for real work
    }
    BigInteger square = variables.get("n").asIntegerValue().asBigInteger().pow(2);
    if (square.bitLength() > Long.SIZE) {
      throw new ArithmeticException("the square needs over 64 bits");
    }
    return Map.of("square", ValueFactory.newInteger(square));
  }
}
