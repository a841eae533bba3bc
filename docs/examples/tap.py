"""Prints what a sidecar pushes, and takes no job. Usage: tap.py tcp://127.0.0.1:5571"""

import sys

import msgpack
import zmq

tap = zmq.Context().socket(zmq.SUB)
tap.connect(sys.argv[1])
tap.subscribe("jobs/")
while True:
    print(msgpack.unpackb(tap.recv_multipart()[1], strict_map_key=False), flush=True)
