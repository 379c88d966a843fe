# A server on a Unix socket, with its own jemalloc, a script and a forked snapshot.
set -euo pipefail
redis-server --port 0 --unixsocket socket --save '' >log &
server=$!
trap 'kill $server; wait $server' EXIT
ask() { redis-cli -s socket "$@"; }
until ask ping &>/dev/null; do kill -0 $server; sleep 0.05; done
redis-benchmark -s socket -n 20000 -c 8 -P 8 -t incr,lpush,zadd >/dev/null
ask eval 'for i = 1, 50000 do redis.call("set", "key" .. i, i) end return redis.call("dbsize")' 0
ask bgsave
while [[ $(ask info persistence) = *rdb_bgsave_in_progress:1* ]]; do sleep 0.05; done
ask info persistence | grep rdb_last_bgsave_status
ask llen mylist
