package example;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.zeromq.ZMQ;

/** CURVE keys, from the files of {@code jobstream keygen}. */
record Keys(byte[] publicKey, byte[] secretKey, byte[] serverKey) {
  static Keys read(Path secretKeyFile, Path serverKeyFile) throws IOException {
    return new Keys(
        find(secretKeyFile, "public-key"),
        find(secretKeyFile, "secret-key"),
        find(serverKeyFile, "public-key"));
  }

  void applyTo(ZMQ.Socket socket) {
    socket.setCurvePublicKey(publicKey);
    socket.setCurveSecretKey(secretKey);
    socket.setCurveServerKey(serverKey);
  }

  private static byte[] find(Path file, String name) throws IOException {
    Matcher line =
        Pattern.compile("(?m)^\\s*" + name + "\\s*=\\s*\"(.{40})\"")
            .matcher(Files.readString(file));
    if (!line.find()) {
      throw new IOException(file + " has no " + name);
    }
    return line.group(1).getBytes(StandardCharsets.US_ASCII);
  }
}
