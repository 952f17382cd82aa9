#ifndef TIERCE_FILTER_PRIVATE_H
#define TIERCE_FILTER_PRIVATE_H

#include "base/rate.h"
#include "core/filter/filter.h"
#include "core/log/log.h"

#define FILTER_PAUSE (100 * MILLISECOND)
#define FILTER_LEASE (3 * SECOND) /* renewed while the scan runs */

/* One pass of a scanner over a space's ids. It belongs to the worker that runs it, apart from
 * `cancelled`. It may succeed with no bits, and only the count. */
struct tierce_scan {
    tierce_scanner scanner;
    struct job *job;
    atomic_bool cancelled;
    int64_t error_ppm;
    size_t most_bytes; /* of the filter */
    uint64_t count;
    struct bloom bloom; /* planned ahead if an earlier scan gave the count */
    /* Otherwise the hashes are kept until it is known, as far as they fit. */
    struct buffer hashes;
    size_t most_hash_bytes;
    int result;
    char error[ERROR_SIZE];
};

enum stage { STAGE_RESTING, STAGE_READING, STAGE_LEASING, STAGE_SCANNING, STAGE_REPLAYING };

struct filter {
    tierce_space *space;
    struct core *core;
    struct bloom bloom;
    uint64_t id, distrusted_id; /* of scans */
    uint64_t writes_before;     /* this node's count of writes, as the filter was installed */
    struct rate doubts;
    struct timer doubt_timer;

    /* The making of the next one. */
    enum stage stage;
    struct timer timer;
    struct bloom next;
    uint64_t next_id;
    uint64_t cursors[MAX_SHARDS];
    tierce_scan *scan;
    void (*start_scan)(struct filter *filter); /* for when it has the lease */
    struct buffer named;                       /* hashes of the ids invalidated during the scan */
    uint64_t last_count;
    int64_t scan_again_at, backoff;
    size_t replayed; /* shards */
    struct expectation replay;

    struct request request;
    struct buffer record;
    char check[RECORD_PRINT_SIZE];
    uint64_t token;
    char key[2 * NAME_SIZE + 16];
    size_t charged;
};

/* filter.c */
void tierce__filter_recharge(struct filter *filter);
/* Gives up what is being made, and starts again after a pause. */
void tierce__filter_rest(struct filter *filter, int64_t pause);
void tierce__filter_install(struct filter *filter);
void tierce__filter_drop(struct filter *filter); /* the one in use; then it rests */
uint64_t tierce__filter_hash_to_add(struct filter *filter, struct bytes id);
size_t tierce__filter_most_bytes(const struct filter *filter);

/* sharing.c. Looking ends in a filter, a scan or a rest; false if it cannot start now. */
bool tierce__filter_look(struct filter *filter);
void tierce__filter_renew_lease(struct filter *filter);
void tierce__filter_unlease(struct filter *filter);
void tierce__filter_share(struct filter *filter);

#endif
