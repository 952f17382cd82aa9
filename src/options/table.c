#include "options/table.h"

#include "base/list.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define HOUR INT64_C(3600000)
#define YEAR TIERCE_MAX_TTL_MS

#define ROW(scope, type, name, field, unit, default_text, least, most, allows, help)               \
    { {scope, name, #field, default_text, help}, offsetof(type, field), least, most, unit, allows }
#define CACHE(...) ROW(TIERCE_SCOPE_CACHE, tierce_options, __VA_ARGS__)
#define ORIGIN(...) ROW(TIERCE_SCOPE_ORIGIN, tierce_origin_options, __VA_ARGS__)
#define SPACE(...) ROW(TIERCE_SCOPE_SPACE, tierce_space_options, __VA_ARGS__)

static const struct option_row rows[] = {
    CACHE("redis", redis, UNIT_TEXT, "", 0, 0, 0,
          "The URL of Redis, or several with blanks between them to spread the keys. Without it "
          "there is no L2."),
    CACHE("namespace", key_namespace, UNIT_TEXT, "tierce", 0, 0, 0,
          "The start of every Redis key. Nodes that share it share one cache."),
    CACHE("memory", memory_bytes, UNIT_SIZE, "64MiB", 64 * KIB, 256 * KIB * MIB, 0,
          "The most memory for a node's cache: its values, and all its bookkeeping."),
    CACHE("max_entries", max_entries, UNIT_COUNT, "off", 1, INT32_MAX, MAY_BE_OFF,
          "The most values in L1."),
    CACHE("max_value", max_value_bytes, UNIT_SIZE, "1MiB", 1, 256 * MIB, 0, "The largest value."),
    CACHE("max_lag", max_lag_ms, UNIT_DURATION, "5s", 20, 24 * HOUR, 0,
          "The longest that a node cut off from Redis may give an invalidated value as fresh."),
    CACHE("redis_timeout", redis_timeout_ms, UNIT_DURATION, "100ms", 1, HOUR, 0,
          "The longest that one call waits for Redis. After three failures in a row, Redis counts "
          "as down."),
    CACHE("log_size", log_size_bytes, UNIT_SIZE, "16MiB", 64 * KIB, 4 * KIB * MIB, 0,
          "The most that the log of invalidations takes in each Redis."),
    CACHE("tls_ca", tls_ca, UNIT_TEXT, "", 0, 0, 0,
          "A PEM file of the authorities to trust, in place of the system's."),
    CACHE("tls_cert", tls_cert, UNIT_TEXT, "", 0, 0, 0, "A PEM file with a client certificate."),
    CACHE("tls_key", tls_key, UNIT_TEXT, "", 0, 0, 0,
          "A PEM file with its key, unless that is in the same file."),
    CACHE("channel", channel, UNIT_TEXT, "", 0, 0, 0,
          "A Pub/Sub channel on which other programs publish keys to invalidate."),

    ORIGIN("max_loads", max_loads, UNIT_COUNT, "16", 1, 4096, 0,
           "The most loads that this node runs at once, counting those past their deadline."),
    ORIGIN("load_timeout", load_timeout_ms, UNIT_DURATION, "2s", 1, HOUR, 0,
           "The deadline of a read, and of a load."),
    ORIGIN("max_load_rate", max_load_rate, UNIT_COUNT, "off", 1, 100000000, MAY_BE_OFF,
           "The most loads that this node starts in a second."),
    ORIGIN("retries", retries, UNIT_COUNT, "1", 1, 10, MAY_BE_OFF,
           "Further tries of a failed load, made only while no other load is queued."),
    ORIGIN("breaker_failures", breaker_failures, UNIT_COUNT, "8", 1, 1000000, MAY_BE_OFF,
           "Failures in a row, of different keys, that open a breaker: the space's if its query "
           "fails, and the origin's if that cannot be reached."),
    ORIGIN("breaker_pause", breaker_pause_ms, UNIT_DURATION, "1s", 1, HOUR, 0,
           "The time between trial loads while the breaker is open."),
    ORIGIN("outage_reloads", outage_reloads, UNIT_COUNT, "100", 1, 100000000, MAY_BE_OFF,
           "Reloads a second of copies that could be served stale, while Redis is away or has "
           "come back empty. Off lifts the limit."),

    SPACE("ttl", ttl_ms, UNIT_DURATION, "10m", 1, YEAR, 0, "The lifetime of a value."),
    SPACE("jitter", jitter_percent, UNIT_PERCENT, "15%", 1, 90, MAY_BE_OFF,
          "Each lifetime is shortened by a random share, up to this."),
    SPACE("l1_ttl", l1_ttl_ms, UNIT_DURATION, "60s", 1, YEAR, MAY_BE_OFF,
          "The longest that a value is served from L1 before it is read from Redis again."),
    SPACE("absent_ttl", absent_ttl_ms, UNIT_DURATION, "30s", 1, YEAR, MAY_BE_OFF,
          "The lifetime of \"no such row\"."),
    SPACE("refresh_ahead", refresh_ahead_percent, UNIT_PERCENT, "20%", 1, 90, MAY_BE_OFF,
          "A read in this last share of a value's life starts one background reload."),
    SPACE("stale_while_refresh", stale_while_refresh_ms, UNIT_DURATION, "off", 1, YEAR,
          MAY_BE_OFF | MAY_BE_FOREVER,
          "For this long an expired value is served at once, and reloaded in the background."),
    SPACE("stale_if_error", stale_if_error_ms, UNIT_DURATION, "10m", 1, YEAR,
          MAY_BE_OFF | MAY_BE_FOREVER,
          "For this long a value that is expired, or may have missed an invalidation, is served if "
          "it cannot be loaded."),
    SPACE("soft_timeout", soft_timeout_ms, UNIT_DURATION, "200ms", 1, HOUR, MAY_BE_OFF,
          "The longest wait for a load when such a value is at hand. The load goes on."),
    SPACE("second_delete", second_delete_ms, UNIT_DURATION, "1s", 1, HOUR, MAY_BE_OFF,
          "Each invalidation is repeated after this time. Set it above your replicas' lag."),
    SPACE("followed", followed, UNIT_TEXT, "", 0, 0, 0,
          "The name of an origin whose feed invalidates the space. A copy is then fresh only while "
          "that feed keeps up."),
    SPACE("schema", schema, UNIT_TEXT, "", 0, 0, 0,
          "Any text. Values that were stored under another are ignored, so change it when their "
          "shape changes."),
    SPACE("optional", optional, UNIT_FLAG, "no", 1, 1, MAY_BE_OFF,
          "Under overload, this space's loads are given up first. They stop in degraded mode."),
    SPACE("fallback", fallback, UNIT_TEXT, "", 0, 0, 0,
          "The value to give when a load fails and there is no stale copy."),
    SPACE("max_batch", max_batch, UNIT_COUNT, "128", 1, 1024, 0,
          "The most ids in one call of a batch loader."),
    SPACE("filter_error_rate", filter_error_ppm, UNIT_PPM, "1%", 10, 500000, 0,
          "The share of missing ids that the key filter lets through."),
    SPACE("filter_rebuild_every", filter_rebuild_ms, UNIT_DURATION, "1h", 100, YEAR, 0,
          "How often the key filter is built anew."),
};

const struct option_row *tierce__option_row(size_t index) {
    return index < COUNT_OF(rows) ? &rows[index] : NULL;
}

const tierce_option_info *tierce_option_at(size_t index) {
    return index < COUNT_OF(rows) ? &rows[index].info : NULL;
}
