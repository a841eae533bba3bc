"""A Python worker for each system, and a producer for each peer. Each module runs as a program."""
