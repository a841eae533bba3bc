# The smallest worker, which the README shows.
# mypy: allow-untyped-defs
import jobstream

gateway = jobstream.Gateway("127.0.0.1:5570")


@gateway.worker("square", capacity=8)
async def square(job):
    return {"square": job.variables["n"] ** 2}


gateway.run()
