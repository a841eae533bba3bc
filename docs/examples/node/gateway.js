// A gateway that squares numbers, on the bare protocol.
// Usage: node gateway.js tcp://127.0.0.1:5570 [gateway.key_secret sidecar.key]

import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import * as zmq from "zeromq";
import { decode, decodePush, encode } from "./messages.js";

const NAME = `node-${randomUUID()}`;
const WORKER = { job_type: "square", capacity: 8, properties: { lease_ms: 600_000, reclaim_ms: 2_000 } };
const PASSING_REFUSALS = new Set(["unknown_session", "unknown_namespace", "limit_exceeded"]);

/** Whatever calls for a new session. */
class Doubt extends Error {}

const unreported = new Set(); // jobs outlive sessions
const outcomes = new EventEmitter();

/** Heartbeats share its thread, so long computations belong in a worker thread. */
async function square({ n, sleep_ms }) {
  if (sleep_ms) await sleep(Number(sleep_ms)); // stands for real work
  const square = BigInt(n) ** 2n;
  if (square >= 2n ** 64n) throw new RangeError("the square needs over 64 bits"); // the encoder would wrap it round
  return { square };
}

async function run(job) {
  console.log(`running ${encodeURIComponent(job.key)}`);
  try {
    job.outcome = { op: "complete", item: { variables: await square(decode(job.variables)) } };
  } catch (error) {
    job.outcome = { op: "fail", item: { error: String(error).slice(0, 200).toWellFormed() } };
  }
  if (unreported.has(job)) outcomes.emit("ready");
}

/** With one request at a time, a lost reply is a timeout. */
class Session {
  constructor(endpoint, keys) {
    const options = { linger: 0, ipv6: endpoint.includes("["), receiveTimeout: 2_000, ...keys };
    this.endpoint = endpoint;
    this.commands = new zmq.Request({ ...options, sendTimeout: 2_000, routingId: randomUUID() }); // also the worker ID
    this.pushes = new zmq.Subscriber(options);
  }

  /** Ends only by throwing. */
  async serve() {
    this.commands.connect(this.endpoint);
    this.welcome = await this.call("hello", { version: 1, role: "gateway", name: NAME });
    this.commands.receiveTimeout = this.pushes.receiveTimeout = Number(this.welcome.session_timeout_ms);
    await this.call("add_worker", WORKER);
    for (const job of unreported) {
      const { broker, key, run, concurrency_key } = job;
      const { leases } = await this.call("reclaim", { jobs: [{ broker, key, run, concurrency_key }] });
      job.lease = leases[0];
      if (job.lease === null) unreported.delete(job); // it is no longer ours
    }
    this.pushes.connect(this.welcome.push.replace(/(?<=\/\/)(0\.0\.0\.0|\[::\])/, new URL(this.endpoint).hostname));
    this.pushes.subscribe(this.welcome.topic);
    await Promise.all([this.takeJobs(), this.reportAndHeartbeat()]);
  }

  async takeJobs() {
    for (let seq = 1; ; seq++) {
      const push = decodePush((await this.pushes.receive())[1]);
      if (push.ended || Number(push.seq) !== seq) throw new Doubt(push.ended ?? "a push was lost");
      // `revoked` needs no code: each job is reported all the same, which frees its slot.
      for (const { broker, jobs } of push.groups ?? []) {
        for (const job of jobs) {
          unreported.add(Object.assign(job, { broker }));
          run(job);
        }
      }
    }
  }

  async reportAndHeartbeat() {
    for (;;) {
      const job = [...unreported].find((each) => each.outcome);
      if (job) {
        await this.call(job.outcome.op, { jobs: [{ lease: job.lease, ...job.outcome.item }] });
        unreported.delete(job);
      } else {
        const signal = AbortSignal.timeout(Number(this.welcome.heartbeat_ms));
        await once(outcomes, "ready", { signal }).catch(() => this.call("heartbeat"));
      }
    }
  }

  async call(op, fields) {
    await this.commands.send(encode({ op, session: this.welcome?.session, ...fields }));
    const reply = decode((await this.commands.receive())[0]);
    if (PASSING_REFUSALS.has(reply.code)) throw new Doubt(reply.message);
    if (reply.op === "error") throw new Error(`${op} was refused: ${reply.message}`);
    return reply;
  }

  close() {
    this.commands.close();
    this.pushes.close();
  }
}

function readKey(path, name) {
  const found = readFileSync(path, "utf8").match(new RegExp(`^\\s*${name}\\s*=\\s*"(.{40})"`, "m"));
  if (!found) throw new Error(`${path} has no ${name}`);
  return found[1];
}

const [endpoint, secretKeyFile, serverKeyFile] = process.argv.slice(2);
if (!endpoint || (secretKeyFile && !serverKeyFile)) {
  console.error("usage: node gateway.js tcp://HOST:PORT [SECRET-KEY-FILE SERVER-KEY-FILE]");
  process.exit(2);
}
const keys = secretKeyFile && {
  curvePublicKey: readKey(secretKeyFile, "public-key"),
  curveSecretKey: readKey(secretKeyFile, "secret-key"),
  curveServerKey: readKey(serverKeyFile, "public-key"),
};

for (let pauseMs = 0; ; pauseMs = Math.min(2 * pauseMs + 50, 2_000)) {
  const session = new Session(endpoint, keys);
  const startedAt = performance.now();
  try {
    await session.serve();
  } catch (error) {
    if (!(error instanceof Doubt) && error.code !== "EAGAIN") throw error;
    console.error(`opening a new session with ${endpoint}: ${error.message}`);
  }
  session.close();
  if (performance.now() - startedAt > 5_000) pauseMs = 0;
  await sleep(pauseMs * (0.5 + Math.random() / 2));
}
