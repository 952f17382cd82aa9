/* bench-follow (POSTGRES_URL | MYSQL_PORT:PASSWORD) COMMITS sidecar PORT | redis PORT | file PATH
 *
 * Run by follow.py. It commits one row at a time, and prints the microseconds from each commit's
 * reply until a reader has the new value. Every reader looks, rests a moment, and looks again. */
#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <mysql.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#undef list_pop /* the connector has a list of its own */

#include "base/hash.h"
#include "support/bench.h"

enum { REST_US = 20, LONGEST_PAUSE_US = 4000, PATIENCE_SECONDS = 10, VALUE_SIZE = 24 };

enum statement { LOAD, CHANGE, STATEMENTS };

struct database {
    PGconn *postgres; /* or NULL */
    MYSQL *mysql;
    MYSQL_STMT *statements[STATEMENTS];
};

struct reader {
    struct database db;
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

static void run_on_postgres(PGconn *db, const char *name, int count, const char *const *values,
                            char *found) {
    PGresult *result = PQexecPrepared(db, name, count, values, NULL, NULL, 0);
    if (PQntuples(result) != 1)
        bench_fail("%s found no row: %s", name, PQerrorMessage(db));
    snprintf(found, VALUE_SIZE, "%s", PQgetvalue(result, 0, 0));
    PQclear(result);
}

static void open_database(struct database *db, const char *place) {
    static const char *const texts[] = {"SELECT version FROM items WHERE id = ?",
                                        "UPDATE items SET version = ? WHERE id = ?"};
    char *password;
    unsigned port = (unsigned)strtoul(place, &password, 10);
    if (!port) {
        db->postgres = PQconnectdb(place);
        prepare(db->postgres, "load", "SELECT version FROM items WHERE id = $1");
        prepare(db->postgres, "change",
                "UPDATE items SET version = $1 WHERE id = $2 RETURNING version");
        return;
    }
    db->mysql = mysql_init(NULL);
    if (!mysql_real_connect(db->mysql, "127.0.0.1", "shop", password + 1, "shop", port, NULL, 0) ||
        mysql_autocommit(db->mysql, true))
        bench_fail("%s", mysql_error(db->mysql));
    for (int i = 0; i < STATEMENTS; i++)
        if (mysql_stmt_prepare(db->statements[i] = mysql_stmt_init(db->mysql), texts[i],
                               strlen(texts[i])))
            bench_fail("%s", mysql_stmt_error(db->statements[i]));
}

/* A load takes an id and finds its version. A change takes a version and an id. */
static void run(const struct database *db, enum statement which, const char *const *values,
                char *found) {
    int count = which == LOAD ? 1 : 2;
    if (db->postgres) {
        run_on_postgres(db->postgres, which == LOAD ? "load" : "change", count, values, found);
        return;
    }
    MYSQL_STMT *statement = db->statements[which];
    long long numbers[2];
    MYSQL_BIND given[2],
        result = {.buffer_type = MYSQL_TYPE_STRING, .buffer = found, .buffer_length = VALUE_SIZE};
    for (int i = 0; i < count; i++) {
        numbers[i] = atoll(values[i]);
        given[i] = (MYSQL_BIND){.buffer_type = MYSQL_TYPE_LONGLONG, .buffer = &numbers[i]};
    }
    if (mysql_stmt_bind_param(statement, given) || mysql_stmt_execute(statement) ||
        (which == LOAD &&
         (mysql_stmt_bind_result(statement, &result) || mysql_stmt_fetch(statement) ||
          mysql_stmt_fetch(statement) != MYSQL_NO_DATA)))
        bench_fail("a statement failed: %s", mysql_stmt_error(statement));
}

/* False if it had to load the value itself. */
static bool get(const struct reader *reader, const char *id, char *value) {
    redisReply *reply = redisCommand(reader->server, "GET item:%s", id);
    bool held = reply && reply->type == REDIS_REPLY_STRING;
    if (held)
        snprintf(value, VALUE_SIZE, "%s", reply->str);
    else if (reply && reply->type == REDIS_REPLY_NIL && reader->loads)
        run(&reader->db, LOAD, &id, value);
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
    run(&reader->db, CHANGE, (const char *[]){version, id}, stored);
    int64_t committed = clock_now();
    while (!has(reader, id, version)) {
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
    struct reader reader = {0};
    open_database(&reader.db, argv[1]);
    open_reader(&reader, argv[3], argv[4]);
    uint64_t seed = 1;
    for (int number = 1, commits = atoi(argv[2]); number <= commits; number++)
        printf("%.1f\n", (double)time_a_commit(&reader, number, &seed) / MICROSECOND);
    redisFree(reader.server);
    PQfinish(reader.db.postgres);
    mysql_close(reader.db.mysql);
    return 0;
}
