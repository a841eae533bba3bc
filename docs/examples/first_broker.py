import asyncio
import sys

import jobstream


async def main(endpoint: str = "127.0.0.1:5570") -> None:
    async with jobstream.Broker(endpoint) as broker:
        outcome = await broker.run("square", {"n": 7})
        print(outcome.kind, outcome.variables)

        offered = [await broker.offer("square", {"n": n}) for n in range(1000)]
        outcomes = await asyncio.gather(*offered)
        print(sum(outcome.variables["square"] for outcome in outcomes))


asyncio.run(main(*sys.argv[1:]))
