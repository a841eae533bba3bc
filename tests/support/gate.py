"""A command for `jobstream work` that notes each start, and runs until the test lets it finish."""

from support.lab import until

SCRIPT = """
cd "$0"
echo "$JOBSTREAM_KEY $JOBSTREAM_ATTEMPT $$" >> starts
while [ ! -e open ] && [ ! -e "open-$JOBSTREAM_KEY" ]; do sleep 0.02; done
echo "{\\"pid\\": $$}"
"""


class Gate:
    def __init__(self, folder):
        self.folder = folder / "gate"
        self.folder.mkdir()
        (self.folder / "starts").touch()
        self.command = ["--", "sh", "-c", SCRIPT, self.folder]

    def starts(self):
        """(key, attempt, process ID) for each start so far."""
        rows = [line.split() for line in (self.folder / "starts").read_text().split("\n")[:-1]]
        return [(key, int(attempt), int(pid)) for key, attempt, pid in rows]

    def wait_for_starts(self, count):
        until(lambda: len(self.starts()) >= count)
        return self.starts()

    def open(self, key=None):
        (self.folder / ("open" if key is None else f"open-{key}")).touch()
