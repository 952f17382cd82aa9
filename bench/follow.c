/* bench-follow DATABASE_URL COMMITS sidecar PORT | redis PORT | file PATH
 *
 * Run by follow.py. It commits one row at a time, and prints the microseconds from each commit's
 * reply until a reader has the new value. Every reader looks, rests a moment, and looks again. */
#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/hash.h"
#include "support/bench.h"

enum { REST_US = 20, LONGEST_PAUSE_US = 4000, PATIENCE_SECONDS = 10, VALUE_SIZE = 24 };

struct reader {
    PGconn *db;
    redisContext *server; /* NULL: it reads a file */
    bool loads;           /* on a miss, as an application does beside a plain Redis */
    int file;
    off_t offset;
};

static void rest(int64_t microseconds) {
    struct timespec time = clock_timespec(microseconds * MICROSECOND);
    nanosleep(&time, NULL);
}

static void prepare(PGconn *db, const char *name, const char *statement) {
    PGresult *result = PQprepare(db, name, statement, 0, NULL);
    if (PQresultStatus(result) != PGRES_COMMAND_OK)
        bench_fail("%s", PQerrorMessage(db));
    PQclear(result);
}

static void run(PGconn *db, const char *name, int count, const char *const *values, char *found) {
    PGresult *result = PQexecPrepared(db, name, count, values, NULL, NULL, 0);
    if (PQntuples(result) != 1)
        bench_fail("%s found no row: %s", name, PQerrorMessage(db));
    snprintf(found, VALUE_SIZE, "%s", PQgetvalue(result, 0, 0));
    PQclear(result);
}

/* False if it had to load the value itself. */
static bool get(const struct reader *reader, const char *id, char *value) {
    redisReply *reply = redisCommand(reader->server, "GET item:%s", id);
    bool held = reply && reply->type == REDIS_REPLY_STRING;
    if (held)
        snprintf(value, VALUE_SIZE, "%s", reply->str);
    else if (reply && reply->type == REDIS_REPLY_NIL && reader->loads)
        run(reader->db, "load", 1, &id, value);
    else
        bench_fail("GET failed: %s", reply && reply->str ? reply->str : reader->server->errstr);
    freeReplyObject(reply);
    return held;
}

static void cache_old_value(const struct reader *reader, const char *id) {
    char value[VALUE_SIZE];
    if (!get(reader, id, value))
        freeReplyObject(redisCommand(reader->server, "SET item:%s %s", id, value));
}

static bool file_has(struct reader *reader, const char *value) {
    char text[4096];
    for (;; reader->offset += (off_t)(sizeof text - VALUE_SIZE)) {
        ssize_t size = pread(reader->file, text, sizeof text, reader->offset);
        const char *found = size > 0 ? memmem(text, (size_t)size, value, strlen(value)) : NULL;
        if (found)
            reader->offset += found - text;
        if (found || size < (ssize_t)sizeof text)
            return found;
    }
}

static bool has(struct reader *reader, const char *id, const char *wanted) {
    char value[VALUE_SIZE];
    if (!reader->server)
        return file_has(reader, wanted);
    get(reader, id, value);
    return strcmp(value, wanted) == 0;
}

static int64_t time_a_commit(struct reader *reader, int number, uint64_t *seed) {
    char id[16], version[VALUE_SIZE], stored[VALUE_SIZE];
    snprintf(id, sizeof id, "%d", number);
    snprintf(version, sizeof version, "%lld", (long long)clock_now());
    if (reader->server)
        cache_old_value(reader, id);
    /* So that commits fall at any point between a contender's polls. */
    rest(LONGEST_PAUSE_US / 4 + (int64_t)(random_next(seed) % (LONGEST_PAUSE_US * 3 / 4)));
    run(reader->db, "change", 2, (const char *[]){id, version}, stored);
    int64_t committed = clock_now();
    while (!has(reader, id, stored)) {
        if (clock_now() - committed > PATIENCE_SECONDS * SECOND)
            bench_fail("the new value of row %s did not arrive", id);
        rest(REST_US);
    }
    return clock_now() - committed;
}

static void open_reader(struct reader *reader, const char *kind, const char *place) {
    reader->loads = strcmp(kind, "redis") == 0;
    if (strcmp(kind, "file") == 0) {
        if ((reader->file = open(place, O_RDONLY | O_CLOEXEC)) < 0)
            bench_fail("cannot read %s", place);
        reader->offset = lseek(reader->file, 0, SEEK_END);
    } else if (!(reader->server = redisConnect("127.0.0.1", atoi(place))) || reader->server->err) {
        bench_fail("cannot connect to port %s", place);
    }
}

int main(int argc, char **argv) {
    if (argc != 5)
        bench_fail("run it through ./dev bench follow");
    prctl(PR_SET_TIMERSLACK, 1);
    struct reader reader = {.db = PQconnectdb(argv[1])};
    prepare(reader.db, "load", "SELECT version FROM items WHERE id = $1");
    prepare(reader.db, "change", "UPDATE items SET version = $2 WHERE id = $1 RETURNING version");
    open_reader(&reader, argv[3], argv[4]);
    uint64_t seed = 1;
    for (int number = 1, commits = atoi(argv[2]); number <= commits; number++)
        printf("%.1f\n", (double)time_a_commit(&reader, number, &seed) / MICROSECOND);
    redisFree(reader.server);
    PQfinish(reader.db);
    return 0;
}
