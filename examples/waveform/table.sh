#!/bin/sh
# The resource table for writes, and for every read pattern from a cold cache.
set -e
runs=5 patterns=whole,5x500s,50x50s,500x5s channels=all,one
[ -z "$TARE_SMALL" ] || runs=1 patterns=5x5s channels=one

tare bench formats.py:write_wfdb formats.py:write_npy --args formats.py:signal \
    -n wfdb -n npy --runs "$runs" --memory --io "$@"
tare bench formats.py:read_wfdb formats.py:read_npy -L pattern "$patterns" -L channels "$channels" \
    -n wfdb -n npy --runs "$runs" --memory --io --cold data "$@"
