/* What a scanner calls. */
#include <inttypes.h>
#include <stdio.h>

#include "core/filter/private.h"

int tierce_scan_fail(tierce_scan *scan, const char *why) {
    snprintf(scan->error, sizeof scan->error, "%s", why ? why : "no cause was given");
    return scan->result = TIERCE_ELOAD;
}

void *tierce_scan_thread_data(const tierce_scan *scan) {
    return scan->job->thread_data;
}

int tierce_scan_id(tierce_scan *scan, const char *id, size_t id_len) {
    if (atomic_load_explicit(&scan->cancelled, memory_order_relaxed))
        return tierce__fail(TIERCE_ECANCELED, "the scan is no longer needed");
    uint64_t hash = bloom_hash((struct bytes){id, id_len});
    scan->count++;
    if (scan->bloom.bits) {
        bloom_add(&scan->bloom, hash);
    } else if (scan->count * sizeof hash <= scan->most_hash_bytes) {
        hash = htole64(hash);
        buffer_append(&scan->hashes, &hash, sizeof hash);
    }
    return TIERCE_OK;
}

static int make_filter(tierce_scan *scan) {
    struct bloom plan = bloom_plan(scan->count, scan->error_ppm);
    if (plan.size > scan->most_bytes) {
        snprintf(scan->error, sizeof scan->error,
                 "its %" PRIu64 " ids need %" PRIu64 " bytes, and `memory` leaves it %zu",
                 scan->count, plan.size, scan->most_bytes);
        return TIERCE_ETOOBIG;
    }
    if (scan->bloom.bits && !scan->bloom.room) { /* the count has outgrown the plan */
        free(scan->bloom.bits);
        scan->bloom.bits = NULL;
    } else if (!scan->bloom.bits && scan->hashes.size == scan->count * sizeof(uint64_t)) {
        scan->bloom = plan;
        if (!(scan->bloom.bits = calloc(1, plan.size)))
            return TIERCE_ENOMEM;
        bloom_add_all(&scan->bloom, scan->hashes.data, scan->hashes.size);
    }
    return TIERCE_OK;
}

NOINLINE int tierce__scan_run(tierce_scan *scan) {
    if (scan->bloom.size && !(scan->bloom.bits = calloc(1, scan->bloom.size)))
        return TIERCE_ENOMEM;
    int result = scan->scanner(scan, scan->job->user);
    if (result == TIERCE_OK && scan->result == TIERCE_OK)
        result = make_filter(scan);
    else if (result >= 0)
        result = TIERCE_ELOAD;
    tierce__buffer_free(&scan->hashes);
    return result;
}
