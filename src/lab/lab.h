/* Throwaway Redis servers, and a relay that spoils the way to them. Everything is on loopback.
 * A function that fails returns NULL, false or -1, and tierce_error says why. */
#ifndef TIERCE_LAB_H
#define TIERCE_LAB_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <hiredis/hiredis.h>

#include "base/clock.h"

/* ---- Waiting ---- */

void lab_sleep_until(int64_t time);
void lab_sleep_ms(int64_t ms);

/* Rests for a moment and returns true, or returns false once `deadline` has passed. */
bool lab_keep_waiting(int64_t deadline);

/* False if `condition` did not come true in time. */
bool lab_wait(bool (*condition)(void *user), void *user, int64_t timeout_ms);

/* ---- A scratch folder under TMPDIR ---- */

struct lab_folder {
    char path[PATH_MAX / 2];
};

bool lab_folder_make(struct lab_folder *folder);
void lab_folder_remove(struct lab_folder *folder);

/* ---- A port that the kernel gives to nobody else ----
 * A server that sets SO_REUSEADDR can listen on it; until then it refuses connections. */

struct lab_port {
    int number, socket;
};

bool lab_port_reserve(struct lab_port *port);
void lab_port_release(struct lab_port *port);

/* ---- redis-server: TIERCE_REDIS_SERVER, or the one on PATH ---- */

struct lab_redis_options {
    const char *config;   /* more lines for its configuration file */
    const char *password; /* of the default user */
    bool unix_socket;     /* in place of TCP */
    bool sentinel;
    bool stopped; /* wait for lab_redis_start */
};

struct lab_redis {
    char url[PATH_MAX];         /* without the password */
    char socket_path[PATH_MAX]; /* "" for TCP */
    char password[128];
    struct lab_port port;
    struct lab_folder folder; /* its configuration, log and snapshot */
    bool sentinel;
    pid_t pid; /* 0 while it is not running */
};

/* `options` may be NULL. The server saves nothing unless it is told to. */
struct lab_redis *lab_redis_open(const struct lab_redis_options *options);
void lab_redis_close(struct lab_redis *redis);

/* Returns once it answers, always at the same address. It dies with the calling thread. */
bool lab_redis_start(struct lab_redis *redis);
void lab_redis_stop(struct lab_redis *redis); /* SIGTERM */
void lab_redis_kill(struct lab_redis *redis);
bool lab_redis_restart(struct lab_redis *redis); /* kills, then starts */
void lab_redis_freeze(struct lab_redis *redis);
void lab_redis_thaw(struct lab_redis *redis);

/* A blocking connection, logged in, for redisFree. */
redisContext *lab_redis_connect(const struct lab_redis *redis);

/* These send one command, in hiredis's format, on a connection of its own. */
redisReply *lab_redis_command(const struct lab_redis *redis, const char *format, ...);
/* False for an error reply too. */
bool lab_redis_run(const struct lab_redis *redis, const char *format, ...);
int64_t lab_redis_integer(const struct lab_redis *redis, const char *format, ...);
/* True if the reply is a string that contains `part`. */
bool lab_redis_says(const struct lab_redis *redis, const char *part, const char *format, ...);
/* The number after `label` in INFO: "connected_clients:", "cmdstat_get:calls=". 0 if not there. */
int64_t lab_redis_info(const struct lab_redis *redis, const char *label);

/* Watches for at least `ms`. A script counts as one request, whatever it calls. */
double lab_redis_requests_per_second(const struct lab_redis *redis, int64_t ms);

/* ---- A Redis Cluster ---- */

#define LAB_PRIMARIES 3

struct lab_cluster {
    char url[128];
    size_t count; /* the primaries, then the replica of each */
    struct lab_redis *servers[2 * LAB_PRIMARIES];
    struct lab_port buses[2 * LAB_PRIMARIES];
};

/* Returns once every server knows every slot, and the replicas are in step. */
struct lab_cluster *lab_cluster_open(bool with_replicas, const char *config);
void lab_cluster_close(struct lab_cluster *cluster);

/* ---- The relay: a TCP proxy on a thread of its own ---- */

enum lab_flow {
    LAB_PASS,
    LAB_HOLD, /* delivered under a later rule, even if the sender has gone */
    LAB_DROP  /* a direction that has lost bytes stays open and silent for good */
};

struct lab_rule {
    enum lab_flow requests, replies;
    int64_t request_delay_ms, reply_delay_ms;
    int64_t delay_us; /* more, each way */
    /* Only connections that have sent this, in their first 4 KiB or under this rule. */
    const char *word;
    bool only_open; /* spare the connections that are made later */
    bool refuse;    /* reset new connections */
};

struct lab_relay;

struct lab_relay *lab_relay_open(int server_port);
void lab_relay_close(struct lab_relay *relay);
int lab_relay_port(const struct lab_relay *relay);
const char *lab_relay_url(const struct lab_relay *relay);

/* Replaces the rule. (struct lab_rule){0} lets everything pass. */
void lab_relay_set(struct lab_relay *relay, struct lab_rule rule);

/* Closes the connections that have sent `word`, or all for NULL. */
void lab_relay_cut(struct lab_relay *relay, const char *word);

/* Open connections that have sent `word`, or all for NULL. */
size_t lab_relay_connections(struct lab_relay *relay, const char *word);

/* Bytes that are held or delayed now. */
size_t lab_relay_waiting(struct lab_relay *relay);

#endif
