# A new cluster on a Unix socket: concurrent transactions, then a parallel query.
set -euo pipefail
# PostgreSQL refuses to run as root.
[ "$(id -u)" != 0 ] || exec unshare --map-user=65534 --map-group=65534 bash "$0"
export PATH=/usr/lib/postgresql/15/bin:$PATH PGHOST=$PWD PGUSER=soak PGDATABASE=postgres
initdb --no-sync --no-locale --username soak --auth trust data >/dev/null
postgres -D data -k "$PWD" -c listen_addresses= -c fsync=off -c parallel_setup_cost=0 2>log &
server=$!
trap 'kill -INT $server; wait $server; grep -E "terminated by|PANIC" log || true' EXIT
until pg_isready -q; do kill -0 $server; sleep 0.05; done
pgbench --initialize --quiet 2>>log
pgbench --client 4 --jobs 2 --transactions 200 --random-seed 1 2>>log | grep 'actually processed'
psql -XAtc 'select count(*), sum(abalance), max(md5(aid::text)) from pgbench_accounts'
