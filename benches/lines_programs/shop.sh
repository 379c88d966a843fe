#!/usr/bin/env bash
# Serves shop.py with two workers on a socket in the current folder, and asks it a hundred times.
set -euo pipefail
gunicorn --workers 2 --bind unix:shop.sock --log-level warning --pythonpath "$(dirname "$0")" shop:app &
trap 'kill $!; wait' EXIT
curl --silent --fail --retry 60 --retry-all-errors --retry-delay 1 --unix-socket shop.sock 'http://localhost/[1-100]' > /dev/null
