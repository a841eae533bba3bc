"""What the chaos tests share: the seed, the gateways, and the journal that those write.

CHAOS_SEED chooses another order of faults.
"""

import os
import random
import signal

from support.lab import BUILD

# No fault keeps a live gateway away for this long unless it means to, so only those faults may repeat a job.
HOLD_MS = 2500


def seeded_chance():
    return random.Random(int(os.environ.get("CHAOS_SEED", "1")))


def shuffled(chance, faults, rounds):
    return chance.sample(faults * rounds, len(faults) * rounds)


def send_to_group(process, number):
    os.killpg(process.popen.pid, number)


def freeze(send, wait):
    """Keeps whatever `send` signals stopped until `wait` returns."""
    send(signal.SIGSTOP)
    try:
        wait()
    finally:
        send(signal.SIGCONT)


class Journal:
    """One file, in the order of events. Gateways write `start PID BROKER/KEY TIME` and the like with `end`."""

    def __init__(self, lab):
        self.lab, self.path = lab, lab.folder / "journal"

    def start_gateway(self, name, endpoints):
        return self.lab.spawn(BUILD / "chaos_gateway", name, HOLD_MS, self.path, *endpoints)

    def note(self, *words):
        with self.path.open("a") as journal:
            journal.write(" ".join(map(str, words)) + "\n")

    def lines(self):
        return [line.split() for line in self.path.read_text().splitlines()]
