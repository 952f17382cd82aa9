#include "sql/connect/datasets.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/hash.h"

/* Two visits may be an operator who switches over and back. */
enum { VISITS_IN_ROTATION = 3 };
enum { LOOKS_AFTER_CHANGE = 6 };

/* A server leaves a rotation once both have passed without it. */
#define FORGOTTEN_AFTER (600 * SECOND)
enum { FORGOTTEN_AFTER_CONNECTIONS = 100 };

static bool rotates(const struct datasets *datasets, const struct sighting *sighting) {
    return datasets->rotation && sighting->visits >= VISITS_IN_ROTATION;
}

static size_t find(const struct datasets *datasets, uint64_t server) {
    size_t index = 0;
    while (index < datasets->count && datasets->sightings[index].server != server)
        index++;
    return index;
}

static void forget_old(struct datasets *datasets, int64_t now) {
    size_t kept = 0;
    for (size_t i = 0; i < datasets->count; i++) {
        const struct sighting *sighting = &datasets->sightings[i];
        bool missed = datasets->connections - sighting->seen_by > FORGOTTEN_AFTER_CONNECTIONS;
        if (now - sighting->seen_at < FORGOTTEN_AFTER || (rotates(datasets, sighting) && !missed))
            datasets->sightings[kept++] = *sighting;
    }
    datasets->count = kept;
}

static struct sighting *add(struct datasets *datasets, uint64_t server) {
    size_t index = datasets->count;
    if (index < MOST_SIGHTINGS) {
        datasets->count++;
    } else {
        index = 0;
        for (size_t i = 1; i < MOST_SIGHTINGS; i++)
            if (datasets->sightings[i].seen_by < datasets->sightings[index].seen_by)
                index = i;
    }
    datasets->sightings[index] = (struct sighting){.server = server};
    return &datasets->sightings[index];
}

/* Named after its lowest server, so that nodes agree once each has met that one. */
static uint64_t name_rotation(const struct datasets *datasets) {
    uint64_t lowest = UINT64_MAX;
    size_t members = 0;
    for (size_t i = 0; i < datasets->count; i++) {
        const struct sighting *sighting = &datasets->sightings[i];
        if (sighting->visits < VISITS_IN_ROTATION)
            continue;
        members++;
        lowest = sighting->server < lowest ? sighting->server : lowest;
    }
    return datasets->may_rotate && members > 1 ? hash_number(lowest, 0) : 0;
}

void tierce__sql_datasets_note(struct datasets *datasets, uint64_t server, int64_t now) {
    uint64_t before = tierce__sql_dataset_now(datasets);
    datasets->connections++;
    forget_old(datasets, now);
    size_t index = find(datasets, server);
    struct sighting *sighting =
        index < datasets->count ? &datasets->sightings[index] : add(datasets, server);
    if (sighting->visits < VISITS_IN_ROTATION && (server != datasets->latest || !sighting->visits))
        sighting->visits++;
    sighting->seen_at = now;
    sighting->seen_by = datasets->connections;
    datasets->latest = server;
    datasets->rotation = name_rotation(datasets);
    if (datasets->may_rotate && before && before != tierce__sql_dataset_now(datasets))
        datasets->looks = LOOKS_AFTER_CHANGE;
    else if (datasets->looks)
        datasets->looks--;
}

uint64_t tierce__sql_dataset_of(const struct datasets *datasets, uint64_t server) {
    if (datasets->named)
        return datasets->named;
    size_t index = datasets->rotation ? find(datasets, server) : datasets->count;
    bool in_rotation = index < datasets->count && rotates(datasets, &datasets->sightings[index]);
    return in_rotation ? datasets->rotation : server;
}

uint64_t tierce__sql_dataset_now(const struct datasets *datasets) {
    uint64_t dataset = tierce__sql_dataset_of(datasets, datasets->latest);
    return dataset ? dataset : datasets->remembered;
}
