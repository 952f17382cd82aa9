#include "sidecar.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "drill/supervise.h"
#include "tierce.h"

enum { PATIENCE_SECONDS = 30 };

static bool write_config(const struct sidecar *sidecars, int index, const char *redis_url,
                         const char *spaces) {
    const struct sidecar *sidecar = &sidecars[index];
    FILE *file = fopen(sidecar->config, "we");
    if (!file)
        return !tierce__fail(TIERCE_ESYSTEM, "cannot write %s: %m", sidecar->config);
    fprintf(file,
            "listen: 127.0.0.1:%d\n"
            "admin:\n"
            "  listen: 127.0.0.1:%d\n"
            "  peers: [127.0.0.1:%d, 127.0.0.1:%d]\n"
            "state_dir: state-%d\n"
            "threads: 1\n"
            "redis:\n"
            "  url: %s\n"
            "  namespace: sidecars\n"
            "%s",
            sidecar->port.number, sidecar->admin.number, sidecars[0].admin.number,
            sidecars[1].admin.number, index + 1, redis_url, spaces);
    return fclose(file) == 0 ||
           !tierce__fail(TIERCE_ESYSTEM, "cannot write %s: %m", sidecar->config);
}

/* It is built beside the demo. */
static bool find_program(char *path) {
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return !tierce__fail(TIERCE_ESYSTEM, "cannot find the demo's folder: %m");
    snprintf(path, PATH_MAX, "%.*s/tierce", (int)(strrchr(self, '/') - self), self);
    return access(path, X_OK) == 0 || !tierce__fail(TIERCE_ESYSTEM, "cannot run %s: %m", path);
}

static pid_t run(const struct sidecar *sidecar, const char *command, const char *option,
                 int output) {
    pid_t child = fork_dependent();
    if (child != 0)
        return child;
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execl(sidecar->program, "tierce", command, "-c", sidecar->config, option, (char *)NULL);
    _exit(EXIT_FAILURE);
}

static bool connect_client(struct sidecar *sidecar) {
    redisFree(sidecar->client);
    sidecar->client = redisConnect("127.0.0.1", sidecar->port.number);
    return sidecar->client && !sidecar->client->err &&
           redisSetTimeout(sidecar->client, (struct timeval){.tv_sec = PATIENCE_SECONDS}) == 0;
}

bool sidecar_start(struct sidecar *sidecar) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.log", sidecar->config);
    FILE *log = fopen(path, "a+e");
    if (!log)
        return !tierce__fail(TIERCE_ESYSTEM, "cannot write %s: %m", path);
    sidecar->pid = run(sidecar, "serve", NULL, fileno(log));
    int64_t deadline = clock_now() + PATIENCE_SECONDS * SECOND;
    bool alive = sidecar->pid > 0;
    while (alive && !connect_client(sidecar)) {
        if (waitpid(sidecar->pid, NULL, WNOHANG))
            sidecar->pid = 0;
        if (!sidecar->pid || !lab_keep_waiting(deadline)) {
            char line[ERROR_SIZE];
            rewind(log);
            alive = !tierce__fail(TIERCE_ESYSTEM, "a sidecar did not start: %s",
                                  fgets(line, sizeof line, log) ? line : "it said nothing");
        }
    }
    fclose(log);
    return alive;
}

bool sidecars_start(struct sidecar *sidecars, const char *folder, const char *redis_url,
                    const char *spaces) {
    for (int i = 0; i < SIDECARS; i++) {
        snprintf(sidecars[i].config, sizeof sidecars[i].config, "%s/node%d.yaml", folder, i + 1);
        if (!find_program(sidecars[i].program) || !lab_port_reserve(&sidecars[i].port) ||
            !lab_port_reserve(&sidecars[i].admin))
            return false;
    }
    for (int i = 0; i < SIDECARS; i++)
        if (!write_config(sidecars, i, redis_url, spaces) || !sidecar_start(&sidecars[i]))
            return false;
    return true;
}

void sidecars_stop(struct sidecar *sidecars) {
    for (struct sidecar *sidecar = sidecars; sidecar < sidecars + SIDECARS; sidecar++) {
        redisFree(sidecar->client);
        if (sidecar->pid > 0 && kill(sidecar->pid, SIGTERM) == 0)
            waitpid(sidecar->pid, NULL, 0);
        lab_port_release(&sidecar->port);
        lab_port_release(&sidecar->admin);
    }
}

void sidecar_kill(struct sidecar *sidecar) {
    kill(sidecar->pid, SIGKILL);
    waitpid(sidecar->pid, NULL, 0);
    sidecar->pid = 0;
}

bool sidecar_print(const struct sidecar *sidecar, const char *command, const char *option) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return !tierce__fail(TIERCE_ESYSTEM, "cannot make a pipe: %m");
    printf("\n  $ tierce %s%s%s\n", command, option ? " " : "", option ? option : "");
    pid_t child = run(sidecar, command, option, ends[1]);
    close(ends[1]);
    bool starts_line = true;
    for (char byte; read(ends[0], &byte, 1) == 1; starts_line = byte == '\n')
        printf("%s%c", starts_line ? "  " : "", byte);
    close(ends[0]);
    putchar('\n');
    int status = 0;
    return child > 0 && ((waitpid(child, &status, 0) == child && status == 0) ||
                         !tierce__fail(TIERCE_ESYSTEM, "tierce %s failed", command));
}

static bool has_synced(void *sidecar) {
    redisReply *reply = redisCommand(((struct sidecar *)sidecar)->client, "TIERCE.SYNC");
    bool done = reply && reply->type != REDIS_REPLY_ERROR;
    freeReplyObject(reply);
    return done;
}

bool sidecar_sync(struct sidecar *sidecar) {
    return lab_wait(has_synced, sidecar, PATIENCE_SECONDS * INT64_C(1000)) ||
           !tierce__fail(TIERCE_ETIMEDOUT, "a sidecar did not catch up with the database");
}

redisReply *sidecar_reply(const struct sidecar *sidecar) {
    void *reply = NULL;
    if (redisGetReply(sidecar->client, &reply) != REDIS_OK)
        tierce__fail(TIERCE_ESYSTEM, "the sidecar on port %d: %s", sidecar->port.number,
                     sidecar->client->errstr);
    return reply;
}
