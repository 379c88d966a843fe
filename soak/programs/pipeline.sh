# Everyday tools, some with threads, joined by pipes, one of which breaks.
set -eu
export LC_ALL=C
seq 100000 | sort --parallel 2 -r | zstd -T2 -q | zstd -dq | xz -T2 -0 | xz -d | awk '{ n += $1 } END { print n }'
yes | head -n 1
echo "${PIPESTATUS[@]}"
for n in $(seq 20); do echo "$n" | sed 's/1/one/'; done | cksum
