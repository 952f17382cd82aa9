# shellcheck shell=bash
# The servers and helpers of docs/tutorial.md. Source it in bash: it moves to a temporary folder,
# and starts a PostgreSQL and a Redis of its own there.

PATH=${TIERCE_BUILD:-$(cd "$(dirname "${BASH_SOURCE[0]}")/../build" && pwd)}:$PATH
export PGHOST=127.0.0.1 PGPORT=5499 PGUSER=shop PGDATABASE=postgres
redis_port=6399
sidecar_ports=(6381 6382)
sidecars=()
first_folder=$PWD
folder=$(mktemp -d)
cd "$folder" || return

# PostgreSQL refuses to run as root.
postgres_tool() {
    local as_user=()
    ((EUID)) || as_user=(runuser -u nobody --)
    "${as_user[@]}" "$(pg_config --bindir)/$1" "${@:2}" >/dev/null
}

start_servers() {
    ((EUID)) || chown nobody "$folder"
    postgres_tool initdb -D data -U shop --auth=trust --no-sync --no-instructions
    postgres_tool pg_ctl start -D data -l postgres.log -o "-h $PGHOST -p $PGPORT -k $folder \
        -c wal_level=logical -c max_slot_wal_keep_size=1GB \
        -c shared_preload_libraries=pg_stat_statements" || return
    psql -qc 'CREATE EXTENSION pg_stat_statements' -c 'CREATE DATABASE shop'
    PGDATABASE=shop
    redis-server --bind 127.0.0.1 --port "$redis_port" --save '' >redis.log &
    redis=$!
}

stop_sidecars() {
    ((${#sidecars[@]})) || return 0
    kill "${sidecars[@]}"
    wait "${sidecars[@]}"
    sidecars=()
}

# Starts two sidecars on tierce.yaml, with nothing cached, so that every step counts from zero.
restart_sidecars() {
    local port
    stop_sidecars
    rm -rf state-*
    redis-cli -p "$redis_port" FLUSHALL >/dev/null
    tierce check >check.log || { cat check.log && return 1; }
    for port in "${sidecar_ports[@]}"; do
        PORT=$port tierce serve 2>"sidecar-$port.log" &
        sidecars+=($!)
    done
    for port in "${sidecar_ports[@]}"; do
        await_sidecar "$port" || return
    done
    queries >/dev/null
}

# An application need not wait until Redis, a key filter and a feed are ready, but a count must.
await_sidecar() {
    local filters=0
    ! grep -q 'filter:' tierce.yaml || filters=1
    for _ in {1..300}; do
        [[ $(redis-cli -p "$1" TIERCE.SYNC 2>&1) == OK ]] &&
            redis-cli -p "$1" INFO | grep -q "^filter_ready:$filters" && return
        sleep 0.1
    done
    cat "sidecar-$1.log"
    return 1
}

# browse FIRST LAST: 2,000 reads that go round those order ids, half of them at each sidecar.
browse() {
    local i port read=0
    for port in "${sidecar_ports[@]}"; do
        for ((i = read; i < read + 1000; i++)); do
            echo "GET order:$(($1 + i % ($2 - $1 + 1)))"
        done | redis-cli -p "$port" >/dev/null
        read=$((read + 1000))
    done
}

# How often PostgreSQL has run a query for an order's status since the last call.
queries() {
    psql -Atd postgres -c "SELECT 'queries: ' || coalesce(sum(calls), 0) FROM pg_stat_statements
                           WHERE query LIKE 'SELECT id, status FROM orders%'"
    psql -d postgres -c 'SELECT pg_stat_statements_reset()' >/dev/null
}

stop_everything() {
    trap - EXIT
    stop_sidecars
    kill "$redis" && wait "$redis"
    postgres_tool pg_ctl stop -D "$folder/data" -m immediate
    unset PGHOST PGPORT PGUSER PGDATABASE
    cd "$first_folder" && rm -rf "$folder"
}

trap stop_everything EXIT
start_servers
