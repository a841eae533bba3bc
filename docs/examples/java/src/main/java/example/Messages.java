package example;

import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.msgpack.core.MessageBufferPacker;
import org.msgpack.core.MessagePack;
import org.msgpack.core.MessageUnpacker;
import org.msgpack.value.Value;
import org.msgpack.value.ValueFactory;

/** MessagePack in which one job's values cannot spoil another's message. */
final class Messages {
  private Messages() {}

  /** Leaves each job's own maps as binary values, for the job to decode. */
  static Map<String, Value> decodePush(byte[] push) throws IOException {
    try (MessageUnpacker reader = MessagePack.newDefaultUnpacker(push)) {
      return fields(readMap(reader, push));
    }
  }

  static Map<String, Value> decode(byte[] map) throws IOException {
    try (MessageUnpacker reader = MessagePack.newDefaultUnpacker(map)) {
      return fields(reader.unpackValue());
    }
  }

  static byte[] encode(Map<String, ?> map) throws IOException {
    try (MessageBufferPacker writer = MessagePack.newDefaultBufferPacker()) {
      writer.packValue(toValue(map));
      return writer.toByteArray();
    }
  }

  static Map<String, Value> fields(Value map) {
    Map<String, Value> fields = new HashMap<>();
    map.asMapValue()
        .map()
        .forEach((name, value) -> fields.put(name.asStringValue().asString(), value));
    return fields;
  }

  /** An absent list is an empty one. */
  static List<Value> list(Value array) {
    return array == null ? List.of() : array.asArrayValue().list();
  }

  private static Value readMap(MessageUnpacker reader, byte[] push) throws IOException {
    ValueFactory.MapBuilder map = ValueFactory.newMapBuilder();
    for (int left = reader.unpackMapHeader(); left > 0; left--) {
      String name = reader.unpackString();
      Value value =
          switch (name) {
            case "groups", "jobs" -> readMaps(reader, push);
            case "variables", "headers", "checkpoint" -> readBytes(reader, push);
            default -> reader.unpackValue();
          };
      map.put(ValueFactory.newString(name), value);
    }
    return map.build();
  }

  private static Value readMaps(MessageUnpacker reader, byte[] push) throws IOException {
    Value[] maps = new Value[reader.unpackArrayHeader()];
    for (int index = 0; index < maps.length; index++) {
      maps[index] = readMap(reader, push);
    }
    return ValueFactory.newArray(maps);
  }

  private static Value readBytes(MessageUnpacker reader, byte[] push) throws IOException {
    int start = (int) reader.getTotalReadBytes();
    reader.skipValue(); // finds the end of any value, since it builds nothing
    return ValueFactory.newBinary(
        Arrays.copyOfRange(push, start, (int) reader.getTotalReadBytes()));
  }

  private static Value toValue(Object object) {
    if (object instanceof Map<?, ?> map) {
      ValueFactory.MapBuilder builder = ValueFactory.newMapBuilder();
      map.forEach((name, value) -> builder.put(toValue(name), toValue(value)));
      return builder.build();
    }
    if (object instanceof List<?> list) {
      return ValueFactory.newArray(list.stream().map(Messages::toValue).toList());
    }
    if (object instanceof String text) {
      return ValueFactory.newString(text);
    }
    if (object instanceof Integer number) {
      return ValueFactory.newInteger(number);
    }
    return (Value) object;
  }
}
