#include "postgres.h"

#include <event2/http.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "drill/supervise.h"

enum { PATIENCE_MS = 60000 };

struct path {
    char text[PATH_MAX];
};

/* Debian keeps the server's programs off the PATH. */
static struct path program_path(const char *name) {
    struct path path;
    glob_t found;
    snprintf(path.text, sizeof path.text, "/usr/lib/postgresql/[1-9][0-9]/bin/%s", name);
    bool has_debians = glob(path.text, 0, NULL, &found) == 0;
    snprintf(path.text, sizeof path.text, "%s",
             has_debians ? found.gl_pathv[found.gl_pathc - 1] : name);
    globfree(&found);
    return path;
}

static struct path log_path(const struct postgres *postgres) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s.log", postgres->folder);
    return path;
}

static pid_t spawn(const struct postgres *postgres, const char **command) {
    struct path program = program_path(command[0]);
    pid_t parent = getpid(), child = fork_dependent();
    if (child != 0)
        return child;
    int log = open(log_path(postgres).text, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    bool as_user = geteuid() == postgres->user ||
                   !(setgroups(0, NULL) || setgid(postgres->group) || setuid(postgres->user));
    /* A change of user forgets the signal. With this one the server frees its shared memory. */
    if (as_user && !setpgid(0, 0) && !prctl(PR_SET_PDEATHSIG, SIGQUIT) && getppid() == parent &&
        !chdir(postgres->folder)) {
        command[0] = program.text;
        execvp(program.text, (char *const *)command);
    }
    dprintf(STDERR_FILENO, "cannot run %s in %s: %m\n", program.text, postgres->folder);
    _exit(EXIT_FAILURE);
}

static bool fail_with_log(const struct postgres *postgres) {
    char text[ERROR_SIZE] = "";
    FILE *log = fopen(log_path(postgres).text, "re");
    if (log) {
        fseek(log, -(long)sizeof text * 3 / 4, SEEK_END);
        text[fread(text, 1, sizeof text - 1, log)] = 0;
        fclose(log);
    }
    return !tierce__fail(TIERCE_ESYSTEM, "PostgreSQL did not start: %s", text);
}

static bool make_folder(struct postgres *postgres, const char *parent) {
    const struct passwd *nobody = geteuid() == 0 ? getpwnam("nobody") : NULL;
    postgres->user = nobody ? nobody->pw_uid : geteuid();
    postgres->group = nobody ? nobody->pw_gid : getegid();
    snprintf(postgres->folder, sizeof postgres->folder, "%s/postgres", parent);
    if (mkdir(postgres->folder, 0700) ||
        (nobody &&
         (chown(postgres->folder, postgres->user, postgres->group) || chmod(parent, 0711))))
        return !tierce__fail(TIERCE_ESYSTEM, "cannot make %s: %m", postgres->folder);
    char *host = evhttp_encode_uri(postgres->folder);
    if (!host)
        return !tierce__out_of_memory();
    snprintf(postgres->url, sizeof postgres->url, "postgres://shop@%s:5432/postgres", host);
    free(host);
    return true;
}

bool postgres_start(struct postgres *postgres, const char *parent_folder) {
    if (!make_folder(postgres, parent_folder))
        return false;
    int status;
    pid_t child =
        spawn(postgres, (const char *[]){"initdb", "-D", "data", "-U", "shop", "-E", "UTF8",
                                         "--locale=C", "--auth=trust", "--no-sync", NULL});
    if (child < 0 || waitpid(child, &status, 0) < 0 || status)
        return child >= 0 && fail_with_log(postgres);
    postgres->pid =
        spawn(postgres, (const char *[]){"postgres", "-D", "data", "-h", "", "-p", "5432", "-k",
                                         postgres->folder, "--fsync=off", "--wal_level=logical",
                                         "--max_slot_wal_keep_size=1GB", NULL});
    if (postgres->pid < 0)
        return false;
    for (int64_t deadline = clock_now() + from_ms(PATIENCE_MS);
         PQping(postgres->url) != PQPING_OK;) {
        if (waitpid(postgres->pid, NULL, WNOHANG))
            postgres->pid = 0;
        if (!postgres->pid || !lab_keep_waiting(deadline))
            return fail_with_log(postgres);
    }
    postgres->connection = PQconnectdb(postgres->url);
    return PQstatus(postgres->connection) == CONNECTION_OK ||
           !tierce__fail(TIERCE_ESYSTEM, "%s", PQerrorMessage(postgres->connection));
}

void postgres_stop(struct postgres *postgres) {
    PQfinish(postgres->connection);
    if (postgres->pid > 0 && kill(postgres->pid, SIGQUIT) == 0)
        waitpid(postgres->pid, NULL, 0);
}

bool postgres_run(const struct postgres *postgres, const char *statements) {
    PGresult *result = PQexec(postgres->connection, statements);
    bool done = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return done || !tierce__fail(TIERCE_ESYSTEM, "%s", PQerrorMessage(postgres->connection));
}
