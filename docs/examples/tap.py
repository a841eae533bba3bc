"""Prints what a sidecar pushes, and takes no job. Usage: tap.py tcp://127.0.0.1:5571"""

import sys

import zmq
from common import decode

tap = zmq.Context().socket(zmq.SUB)
tap.connect(sys.argv[1])
tap.subscribe("jobs/")
while True:
    print(decode(tap.recv_multipart()[1]), flush=True)
