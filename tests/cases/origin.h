/* A fake database, in memory that forked children share. Every id has a row at version 1, except
 * ids that begin "missing". A row reads "<id>=v<version>", but those that begin "empty" read "". */
#ifndef TIERCE_FAKE_ORIGIN_H
#define TIERCE_FAKE_ORIGIN_H

#include <pthread.h>
#include <stdatomic.h>

#include "tierce.h"

#define ORIGIN_ROWS 8192
#define ALWAYS 1000000000

struct row {
    char id[32];
    atomic_int version; /* 0: no such row */
    atomic_int loads;
    atomic_int holds;    /* this many coming loads read the row, then wait for origin_release */
    atomic_int failures; /* this many coming loads fail */
};

struct fake_origin {
    atomic_int holds, failures; /* as in a row, for any id */
    atomic_int delay_ms;
    atomic_int value_size; /* values are padded to this */
    const char *_Atomic tag, *_Atomic tag_prefix;

    atomic_int loads, calls, largest_batch;
    atomic_int running, peak; /* calls */
    atomic_int held;

    atomic_int releases;
    pthread_mutex_t mutex;
    size_t row_count;
    struct row rows[ORIGIN_ROWS];
};

struct fake_origin *origin_open(void);
void origin_close(struct fake_origin *origin);

/* Rows are also made by loads, while there is room. */
struct row *origin_row(struct fake_origin *origin, const char *id);

/* Lets the loads go on that are held now. */
void origin_release(struct fake_origin *origin);

/* Loaders, for which `user` is the origin. */
int origin_load(tierce_load *load, const char *id, size_t id_len, void *user);
int origin_load_many(tierce_load **loads, size_t count, void *user);

/* The version in a value, or -1 if it is not a row of this id. */
int version_in(const tierce_value *value, const char *id);

#endif
