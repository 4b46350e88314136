#!/usr/bin/env bash
#
# Takes a Python that has NumPy, and the library.

exec "$1" -B examples/python/train.py "$2"
