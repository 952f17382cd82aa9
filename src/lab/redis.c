/* A redis-server as a child process. */
#include "lab/lab.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "tierce.h"

#define PATIENCE_SECONDS 30
#define EXIT_NOT_RUN 127

struct path {
    char text[PATH_MAX];
};

static struct path file_of(const struct lab_redis *redis, const char *name) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", redis->folder.path, name);
    return path;
}

static bool write_config(const struct lab_redis *redis, const char *more) {
    struct path path = file_of(redis, "redis.conf");
    FILE *file = fopen(path.text, "we");
    if (file) {
        fprintf(file, "bind 127.0.0.1\nport %d\n", redis->port.number);
        if (!redis->sentinel)
            fputs("save \"\"\n", file);
        if (redis->socket_path[0])
            fputs("unixsocket redis.sock\n", file);
        if (redis->password[0])
            fprintf(file, "requirepass \"%s\"\n", redis->password);
        fprintf(file, "%s\n", more ? more : "");
        if (fclose(file) == 0)
            return true;
    }
    tierce__fail(TIERCE_ESYSTEM, "cannot write %s: %m", path.text);
    return false;
}

static bool choose_address(struct lab_redis *redis, bool unix_socket) {
    if (unix_socket) {
        snprintf(redis->socket_path, sizeof redis->socket_path, "%s/redis.sock",
                 redis->folder.path);
        snprintf(redis->url, sizeof redis->url, "unix://%s", redis->socket_path);
        return true;
    }
    if (!lab_port_reserve(&redis->port))
        return false;
    snprintf(redis->url, sizeof redis->url, "redis://127.0.0.1:%d", redis->port.number);
    return true;
}

struct lab_redis *lab_redis_open(const struct lab_redis_options *options) {
    struct lab_redis_options given = options ? *options : (struct lab_redis_options){0};
    struct lab_redis *redis = calloc(1, sizeof *redis);
    if (!redis) {
        tierce__out_of_memory();
        return NULL;
    }
    redis->sentinel = given.sentinel;
    snprintf(redis->password, sizeof redis->password, "%s", given.password ? given.password : "");
    if (lab_folder_make(&redis->folder) && choose_address(redis, given.unix_socket) &&
        write_config(redis, given.config) && (given.stopped || lab_redis_start(redis)))
        return redis;
    lab_redis_close(redis);
    return NULL;
}

void lab_redis_close(struct lab_redis *redis) {
    if (!redis)
        return;
    lab_redis_kill(redis);
    lab_port_release(&redis->port);
    lab_folder_remove(&redis->folder);
    free(redis);
}

static _Noreturn void become_server(const struct lab_redis *redis, char *program, pid_t parent) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* In a group of its own, Ctrl-C reaches only the parent, which cleans up. */
    if (setpgid(0, 0) || prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
        _exit(EXIT_NOT_RUN);
    int log = open(file_of(redis, "redis.log").text, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (log < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0 ||
        chdir(redis->folder.path))
        _exit(EXIT_NOT_RUN);
    /* An inherited socket would stay open after the parent has closed it. */
    closefrom(STDERR_FILENO + 1);
    char *arguments[] = {program, "./redis.conf", redis->sentinel ? "--sentinel" : NULL, NULL};
    execvp(program, arguments);
    _exit(EXIT_NOT_RUN);
}

static void explain_exit(const struct lab_redis *redis, const char *program, int status) {
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_RUN) {
        tierce__fail(TIERCE_ESYSTEM, "cannot run %s: install Redis, or set TIERCE_REDIS_SERVER",
                     program);
        return;
    }
    char line[256], last[sizeof line] = "";
    FILE *log = fopen(file_of(redis, "redis.log").text, "re");
    while (log && fgets(line, sizeof line, log))
        if (line[0] != '\n')
            snprintf(last, sizeof last, "%.*s", (int)strcspn(line, "\n"), line);
    if (log)
        fclose(log);
    tierce__fail(TIERCE_ESYSTEM, "%s ended as it started: %s", program, last);
}

static bool answers(const struct lab_redis *redis) {
    redisReply *reply = lab_redis_command(redis, "PING");
    bool ready = reply && !(reply->type == REDIS_REPLY_ERROR && strstr(reply->str, "LOADING"));
    freeReplyObject(reply);
    return ready;
}

bool lab_redis_start(struct lab_redis *redis) {
    if (redis->pid)
        return true;
    char *program = getenv("TIERCE_REDIS_SERVER"), resolved[PATH_MAX];
    if (!program || !*program)
        program = "redis-server";
    else if (strchr(program, '/') && realpath(program, resolved))
        program = resolved; /* the child changes folder first */
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        become_server(redis, program, parent);
    if (child < 0) {
        tierce__fail(TIERCE_ESYSTEM, "cannot start %s: %m", program);
        return false;
    }
    redis->pid = child;
    int64_t deadline = clock_now() + PATIENCE_SECONDS * SECOND;
    while (!answers(redis)) {
        int status;
        if (waitpid(child, &status, WNOHANG) == child) {
            redis->pid = 0;
            explain_exit(redis, program, status);
            return false;
        }
        if (!lab_keep_waiting(deadline)) {
            lab_redis_kill(redis);
            tierce__fail(TIERCE_ETIMEDOUT, "%s does not answer at %s", program, redis->url);
            return false;
        }
    }
    return true;
}

static void signal_and_wait(const struct lab_redis *redis, int signal, int wait_flags) {
    if (redis->pid && kill(redis->pid, signal) == 0)
        while (waitpid(redis->pid, NULL, wait_flags) < 0 && errno == EINTR)
            continue;
}

void lab_redis_stop(struct lab_redis *redis) {
    lab_redis_thaw(redis);
    signal_and_wait(redis, SIGTERM, 0);
    redis->pid = 0;
}

void lab_redis_kill(struct lab_redis *redis) {
    signal_and_wait(redis, SIGKILL, 0);
    redis->pid = 0;
}

bool lab_redis_restart(struct lab_redis *redis) {
    lab_redis_kill(redis);
    return lab_redis_start(redis);
}

void lab_redis_freeze(struct lab_redis *redis) {
    siginfo_t stopped;
    /* WNOWAIT leaves the report in place, so that freezing twice does not hang. */
    if (redis->pid && kill(redis->pid, SIGSTOP) == 0)
        waitid(P_PID, (id_t)redis->pid, &stopped, WSTOPPED | WEXITED | WNOWAIT);
}

void lab_redis_thaw(struct lab_redis *redis) {
    if (redis->pid)
        kill(redis->pid, SIGCONT);
}

redisContext *lab_redis_connect(const struct lab_redis *redis) {
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    redisContext *context =
        redis->socket_path[0] ? redisConnectUnixWithTimeout(redis->socket_path, patience)
                              : redisConnectWithTimeout("127.0.0.1", redis->port.number, patience);
    if (context && !context->err && redisSetTimeout(context, patience) == REDIS_OK &&
        redis->password[0])
        freeReplyObject(redisCommand(context, "AUTH %s", redis->password));
    if (context && !context->err)
        return context;
    tierce__fail(TIERCE_EREDIS, "%s: %s", redis->url, context ? context->errstr : "out of memory");
    redisFree(context);
    return NULL;
}

static redisReply *send_command(const struct lab_redis *redis, const char *format, va_list values) {
    redisContext *context = lab_redis_connect(redis);
    if (!context)
        return NULL;
    redisReply *reply = redisvCommand(context, format, values);
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        tierce__fail(TIERCE_EREDIS, "%s: %s", format, reply ? reply->str : context->errstr);
    redisFree(context);
    return reply;
}

redisReply *lab_redis_command(const struct lab_redis *redis, const char *format, ...) {
    va_list values;
    va_start(values, format);
    redisReply *reply = send_command(redis, format, values);
    va_end(values);
    return reply;
}

bool lab_redis_run(const struct lab_redis *redis, const char *format, ...) {
    va_list values;
    va_start(values, format);
    redisReply *reply = send_command(redis, format, values);
    va_end(values);
    bool done = reply && reply->type != REDIS_REPLY_ERROR;
    freeReplyObject(reply);
    return done;
}

int64_t lab_redis_integer(const struct lab_redis *redis, const char *format, ...) {
    va_list values;
    va_start(values, format);
    redisReply *reply = send_command(redis, format, values);
    va_end(values);
    int64_t number = reply && reply->type == REDIS_REPLY_INTEGER ? reply->integer : -1;
    freeReplyObject(reply);
    return number;
}

bool lab_redis_says(const struct lab_redis *redis, const char *part, const char *format, ...) {
    va_list values;
    va_start(values, format);
    redisReply *reply = send_command(redis, format, values);
    va_end(values);
    bool says = reply && reply->str && strstr(reply->str, part);
    freeReplyObject(reply);
    return says;
}

int64_t lab_redis_info(const struct lab_redis *redis, const char *label) {
    redisReply *reply = lab_redis_command(redis, "INFO everything");
    int64_t number = -1;
    if (reply && reply->type == REDIS_REPLY_STRING) {
        char line_start[128];
        int length = snprintf(line_start, sizeof line_start, "\n%s", label);
        const char *found = strstr(reply->str, line_start);
        number = found ? strtoll(found + length, NULL, 10) : 0;
    }
    freeReplyObject(reply);
    return number;
}

double lab_redis_requests_per_second(const struct lab_redis *redis, int64_t ms) {
    redisContext *monitor = lab_redis_connect(redis);
    if (!monitor)
        return -1;
    freeReplyObject(redisCommand(monitor, "MONITOR"));
    int64_t began = clock_now(), requests = 0;
    for (redisReply *line; clock_now() < began + from_ms(ms); freeReplyObject(line)) {
        if (redisGetReply(monitor, (void **)&line) != REDIS_OK)
            break;
        requests += line->str && !strstr(line->str, " lua] ");
    }
    redisFree(monitor);
    return (double)requests * SECOND / (double)(clock_now() - began);
}
