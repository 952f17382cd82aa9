/* The director: starts the servers and nodes, gives the cues, and collects the figures. */
#include "drill/stage.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "drill/database.h"
#include "drill/figures.h"
#include "drill/supervise.h"

/* For the nodes to start their threads. */
#define LEAD_TIME (100 * MILLISECOND)

static int64_t field_of(const struct stage *stage, size_t node, size_t offset) {
    return *(const counter *)(const void *)((const char *)&stage->tallies[node] + offset);
}

int64_t stage_total(const struct stage *stage, size_t offset) {
    int64_t total = 0;
    for (size_t i = 0; i < NODES; i++)
        total += field_of(stage, i, offset);
    return total;
}

int64_t stage_highest(const struct stage *stage, size_t offset) {
    int64_t highest = 0;
    for (size_t i = 0; i < NODES; i++)
        highest = max_i64(highest, field_of(stage, i, offset));
    return highest;
}

void stage_sleep_until(const struct stage *stage, int64_t ms) {
    lab_sleep_until(stage->start + from_ms(ms));
}

/* Until every node has arrived for a cue, or all have ended. False if one failed. */
static bool gather(struct stage *stage) {
    for (int running = NODES; running && stage->arrivals < NODES; lab_sleep_ms(2)) {
        running = 0;
        for (pid_t *node = stage->nodes; node < stage->nodes + NODES; node++) {
            int status = 0;
            if (*node && waitpid(*node, &status, WNOHANG))
                *node = 0;
            if (status)
                return !tierce__fail(TIERCE_ESYSTEM, "%s",
                                     *stage->failure ? stage->failure : "a node crashed");
            running += *node != 0;
        }
    }
    return true;
}

static void cue(struct stage *stage) {
    stage->arrivals = 0;
    stage->cues++;
}

/* The nodes are forked first, while this process has one thread and no sockets. */
static bool set_up(struct stage *stage) {
    const struct plan *plan = stage->plan;
    if (!database_insert(stage, 1, plan->rows))
        return false;
    for (int i = 0; i < NODES; i++) {
        pid_t node = fork_dependent();
        if (node == 0)
            exit(node_run(stage, i));
        if (node < 0)
            return false;
        stage->nodes[i] = node;
    }
    stage->redis = lab_redis_open(NULL);
    if (!stage->redis)
        return false;
    stage->redis_port = stage->redis->port.number;
    if (plan->relay) {
        stage->relay = lab_relay_open(stage->redis_port);
        if (!stage->relay)
            return false;
        stage->redis_port = lab_relay_port(stage->relay);
    }
    snprintf(stage->redis_url, sizeof stage->redis_url, "redis://127.0.0.1:%d", stage->redis_port);
    return true;
}

static bool direct(struct stage *stage) {
    const struct plan *plan = stage->plan;
    enum { CUES_BEFORE_TRAFFIC = 2 }; /* open, warm */
    for (int i = 0; i < CUES_BEFORE_TRAFFIC; i++) {
        if (!gather(stage))
            return false;
        cue(stage);
    }
    if (!gather(stage))
        return false;
    stage->start = max_i64(plan->start ? plan->start(stage) : 0, clock_now() + LEAD_TIME);
    stage->query_ms = plan->query_ms;
    stage->measuring = true;
    cue(stage);
    if ((plan->direct && !plan->direct(stage)) || !gather(stage))
        return false;
    stage->measuring = false;
    while (stage->arrivals == NODES) {
        cue(stage);
        if (!gather(stage))
            return false;
    }
    return true;
}

static void report(const struct stage *stage, json_t *figures) {
    figure(figures, "reads", (int64_t)latency_count(&stage->latency));
    figure(figures, "queries", TOTAL(stage, queries));
    figure(figures, "ids_queried", TOTAL(stage, ids));
    figure(figures, "peak_queries", stage->peak);
    figure(figures, "node_peak_queries", HIGHEST(stage, peak));
    figure(figures, "p50_ns", latency_at(&stage->latency, 0.5));
    figure(figures, "p99_ns", latency_at(&stage->latency, 0.99));
    figure(figures, "errors", TOTAL(stage, errors));
    figure(figures, "stale", TOTAL(stage, stale));
    figure(figures, "wrong", TOTAL(stage, wrong));
    if (stage->plan->report)
        stage->plan->report(stage, figures);
}

static void strike(struct stage *stage) {
    for (size_t i = 0; i < NODES; i++)
        if (stage->nodes[i] && kill(stage->nodes[i], SIGKILL) == 0)
            waitpid(stage->nodes[i], NULL, 0);
    if (stage->relay)
        lab_relay_close(stage->relay);
    if (stage->redis)
        lab_redis_close(stage->redis);
    unlink(stage->database);
    munmap(stage, sizeof *stage);
}

bool stage_play(const struct plan *plan, const struct client *client, const char *folder,
                json_t *figures) {
    struct stage *stage =
        mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (stage == MAP_FAILED)
        return !tierce__out_of_memory();
    stage->plan = plan;
    stage->client = client;
    snprintf(stage->database, sizeof stage->database, "%s/shop.db", folder);
    bool done = set_up(stage) && direct(stage);
    if (done)
        report(stage, figures);
    strike(stage);
    return done;
}
