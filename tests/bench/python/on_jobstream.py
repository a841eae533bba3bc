"""jobstream's Python package, from the build. Its producer is the C++ one."""

import jobstream
import uvloop

from .roles import Flags, Tally, play


def work(flags: Flags) -> None:
    tally = Tally(flags)
    gateway = jobstream.Gateway(flags.server)

    @gateway.worker("job-0", capacity=flags.capacity)
    async def handle(job: jobstream.Job) -> None:
        tally.handle(job.variables)

    gateway.run()


if __name__ == "__main__":
    uvloop.install()
    play(worker=work)
