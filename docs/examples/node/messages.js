// MessagePack in which integers stay exact, and in which one job's values cannot spoil another's message.

import * as msgpack from "@msgpack/msgpack";

// Without this, a key above 2^53 is rounded. With it, a 64-bit integer is a BigInt, and must be sent as one.
const EXACT = { useBigInt64: true };
const LISTS = new Set(["groups", "jobs"]);
const USERS_MAPS = new Set(["variables", "headers", "checkpoint"]);

export const encode = (value) => msgpack.encode(value, EXACT);
export const decode = (bytes) => msgpack.decode(bytes, EXACT);

/** Leaves each job's own maps as bytes, for the job to decode. */
export function decodePush(buffer) {
  let at = 0;

  function readLength(bytes) {
    at += bytes;
    return buffer.readUIntBE(at - bytes, bytes);
  }

  /** Steps over a value without children, or into a map or an array. Returns how many values are inside. */
  function step() {
    const tag = buffer[at++];
    if (tag >= 0x80 && tag <= 0x8f) return 2 * (tag - 0x80); // fixmap
    if (tag >= 0x90 && tag <= 0x9f) return tag - 0x90; // fixarray
    if (tag === 0xdc || tag === 0xdd) return readLength(2 << (tag - 0xdc)); // array
    if (tag === 0xde || tag === 0xdf) return 2 * readLength(2 << (tag - 0xde)); // map
    const dataBytes = readDataBytes(tag);
    at += dataBytes;
    return 0;
  }

  function readDataBytes(tag) {
    if (tag >= 0xa0 && tag <= 0xbf) return tag - 0xa0; // fixstr
    if (tag >= 0xc4 && tag <= 0xc6) return readLength(1 << (tag - 0xc4)); // bin
    if (tag >= 0xc7 && tag <= 0xc9) return 1 + readLength(1 << (tag - 0xc7)); // ext
    if (tag >= 0xca && tag <= 0xd3) return 1 << (tag & 3); // float, uint and int
    if (tag >= 0xd4 && tag <= 0xd8) return 1 + (1 << (tag - 0xd4)); // fixext
    if (tag >= 0xd9 && tag <= 0xdb) return readLength(1 << (tag - 0xd9)); // str
    return 0;
  }

  /** The library cannot skip a value without building it. */
  function readBytes() {
    const start = at;
    for (let left = 1; left > 0; left--) left += step();
    return buffer.subarray(start, at);
  }

  function readField() {
    const name = decode(readBytes());
    if (LISTS.has(name)) return [name, Array.from({ length: step() }, readMap)];
    return [name, USERS_MAPS.has(name) ? readBytes() : decode(readBytes())];
  }

  function readMap() {
    return Object.fromEntries(Array.from({ length: step() / 2 }, readField));
  }

  return readMap();
}
