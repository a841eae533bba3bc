// The benchmark's graphile-worker. It prints JSON lines, with times from CLOCK_MONOTONIC.
//   node main.js migrate --database URL
//   node main.js worker --database URL --jobs N [--timed] [--hold] [--instances N] [--settings JSON]
import { writeSync } from "node:fs";
import { parseArgs } from "node:util";
import { isMainThread, Worker, workerData } from "node:worker_threads";
import { Logger, run, runMigrations } from "graphile-worker";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    database: { type: "string" },
    // The number of handlers after which it reports.
    jobs: { type: "string" },
    // Report when each handler started. This needs a single instance.
    timed: { type: "boolean" },
    // No handler returns.
    hold: { type: "boolean" },
    // Each has an event loop and a pool of its own, as a process would.
    instances: { type: "string", default: "1" },
    // Goes into the preset's `worker`.
    settings: { type: "string", default: "{}" },
  },
});

const logger = new Logger(() => (level, message) => {
  if (level === "error") writeSync(2, `${message}\n`);
});

function announce(event, fields = {}) {
  writeSync(1, `${JSON.stringify({ event, ...fields })}\n`);
}

// `tally` is shared by all instances. It holds the count of handlers, and the time of the first.
async function work(tally) {
  const jobs = BigInt(flags.jobs);
  const startsNs = [];
  function handle(payload) {
    if (flags.timed) startsNs.push(Number(process.hrtime.bigint()));
    const count = Atomics.add(tally, 0, 1n) + 1n;
    if (count === 1n) Atomics.store(tally, 1, process.hrtime.bigint());
    if (count === jobs) {
      announce("handled", {
        first_ns: Number(Atomics.load(tally, 1)),
        starts_ns: startsNs,
        fields: Object.keys(payload).length,
      });
    }
    return flags.hold ? new Promise(() => {}) : undefined;
  }
  const settings = JSON.parse(flags.settings);
  const runner = await run({
    taskList: { "job-0": handle },
    preset: {
      worker: { connectionString: flags.database, logger, ...settings },
    },
  });
  announce("ready");
  await runner.promise;
}

if (!isMainThread) {
  await work(workerData);
} else if (positionals[0] === "migrate") {
  await runMigrations({ connectionString: flags.database, logger });
  announce("done");
} else {
  const tally = new BigInt64Array(new SharedArrayBuffer(16));
  for (let count = 1; count < Number(flags.instances); count++) {
    new Worker(import.meta.filename, {
      argv: process.argv.slice(2),
      workerData: tally,
    });
  }
  await work(tally);
}
