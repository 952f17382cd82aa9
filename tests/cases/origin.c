#include "origin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "base/list.h"
#include "lab/lab.h"

struct fake_origin *origin_open(void) {
    struct fake_origin *origin =
        mmap(NULL, sizeof *origin, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (origin == MAP_FAILED)
        return NULL;
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&origin->mutex, &shared);
    pthread_mutexattr_destroy(&shared);
    return origin;
}

void origin_close(struct fake_origin *origin) {
    pthread_mutex_destroy(&origin->mutex);
    munmap(origin, sizeof *origin);
}

static bool begins(const char *id, const char *start) {
    return strncmp(id, start, strlen(start)) == 0;
}

static struct row *find_row(struct fake_origin *origin, const char *id, size_t most_rows) {
    id = *id ? id : "(no id)"; /* an empty one marks a free row */
    size_t length = strlen(id), slot = hash_bytes(id, length, 0) % ORIGIN_ROWS;
    if (!length || length >= sizeof origin->rows->id)
        return NULL;
    pthread_mutex_lock(&origin->mutex);
    while (origin->rows[slot].id[0] && strcmp(origin->rows[slot].id, id) != 0)
        slot = (slot + 1) % ORIGIN_ROWS;
    struct row *row = &origin->rows[slot];
    if (!row->id[0] && origin->row_count < most_rows) {
        memcpy(row->id, id, length + 1);
        row->version = !begins(id, "missing");
        origin->row_count++;
    }
    if (!row->id[0])
        row = NULL;
    pthread_mutex_unlock(&origin->mutex);
    return row;
}

struct row *origin_row(struct fake_origin *origin, const char *id) {
    return find_row(origin, id, ORIGIN_ROWS - 1);
}

void origin_release(struct fake_origin *origin) {
    origin->releases++;
}

static bool take_one(atomic_int *count) {
    int left = *count;
    while (left > 0 && !atomic_compare_exchange_weak(count, &left, left - 1))
        continue;
    return left > 0;
}

static void raise_to(atomic_int *peak, int value) {
    int seen = *peak;
    while (seen < value && !atomic_compare_exchange_weak(peak, &seen, value))
        continue;
}

/* Returns the row's version, or -1 for a failure. */
static int query(struct fake_origin *origin, const char *id) {
    struct row untracked = {.version = !begins(id, "missing")};
    struct row *row = find_row(origin, id, ORIGIN_ROWS / 2);
    if (!row)
        row = &untracked;
    int version = row->version, releases = origin->releases;
    if (take_one(&row->failures) || take_one(&origin->failures))
        version = -1;
    bool hold = take_one(&row->holds) || take_one(&origin->holds);
    origin->loads++;
    row->loads++;
    if (hold) {
        origin->held++;
        while (origin->releases == releases)
            lab_sleep_ms(1);
        origin->held--;
    }
    return version;
}

static int complete(struct fake_origin *origin, tierce_load *load, int version) {
    const char *id = tierce_load_id(load).data, *tag = origin->tag;
    if (version < 0)
        return tierce_load_fail(load, "the database is broken");
    if (tag)
        tierce_load_tag(load, tag, strlen(tag));
    if (origin->tag_prefix)
        tierce_load_tag_prefix(load, origin->tag_prefix, strlen(origin->tag_prefix));
    if (version == 0)
        return tierce_load_absent(load);
    if (begins(id, "empty"))
        return tierce_load_value(load, "", 0);
    char text[TIERCE_MAX_ID + 16];
    size_t size = (size_t)snprintf(text, sizeof text, "%s=v%d", id, version);
    size_t padded_size = (size_t)origin->value_size;
    if (padded_size <= size)
        return tierce_load_value(load, text, size);
    char *padded = malloc(padded_size);
    if (!padded)
        return tierce_load_fail(load, "out of memory");
    memset(padded, ' ', padded_size);
    memcpy(padded, text, size);
    int result = tierce_load_value(load, padded, padded_size);
    free(padded);
    return result;
}

int origin_load_many(tierce_load **loads, size_t count, void *user) {
    struct fake_origin *origin = user;
    int versions[1024], result = TIERCE_OK;
    if (count > COUNT_OF(versions))
        abort();
    origin->calls++;
    raise_to(&origin->peak, ++origin->running);
    raise_to(&origin->largest_batch, (int)count);
    for (size_t i = 0; i < count; i++)
        versions[i] = query(origin, tierce_load_id(loads[i]).data);
    if (origin->delay_ms)
        lab_sleep_ms(origin->delay_ms);
    origin->running--;
    for (size_t i = 0; i < count; i++)
        result = complete(origin, loads[i], versions[i]);
    return result;
}

int origin_load(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id, (void)id_len;
    return origin_load_many(&load, 1, user);
}

int version_in(const tierce_value *value, const char *id) {
    size_t length = strlen(id), at = length + 2;
    if (value->size <= at || memcmp(value->data, id, length) != 0 ||
        memcmp(value->data + length, "=v", 2) != 0)
        return -1;
    int version = 0;
    for (; at < value->size && value->data[at] != ' '; at++)
        version = version * 10 + value->data[at] - '0';
    return version;
}
