"""The benchmark: jobstream and its peers do the same work, in turns."""
