#include "drill/supervise.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "lab/lab.h"
#include "tierce.h"

pid_t fork_dependent(void) {
    fflush(NULL);
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        tierce__fail(TIERCE_ESYSTEM, "cannot start a process: %m");
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
        _exit(EXIT_FAILURE);
    return child;
}

/* The exit code that a shell would give. */
static int wait_or_interrupt(const char *program, pid_t child, const sigset_t *signals) {
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        int signal = sigwaitinfo(signals, NULL);
        if (signal > 0 && signal != SIGCHLD) {
            kill(child, SIGKILL);
            return 128 + signal;
        }
    }
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    if (WTERMSIG(status) != SIGPIPE && !sigismember(signals, WTERMSIG(status)))
        fprintf(stderr, "%s: %s\n", program, strsignal(WTERMSIG(status)));
    return 128 + WTERMSIG(status);
}

int supervise(const char *program, int (*work)(const char *folder, void *user), void *user) {
    sigset_t signals;
    sigset_t previous;
    sigemptyset(&signals);
    for (const int *number = (const int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, 0}; *number; number++)
        sigaddset(&signals, *number);
    sigprocmask(SIG_BLOCK, &signals, &previous);
    /* Orphans come here, so that the folder is removed only after the last has gone. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    struct lab_folder folder;
    pid_t child = lab_folder_make(&folder) ? fork_dependent() : -1;
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &previous, NULL);
        setenv("TMPDIR", folder.path, 1);
        exit(work(folder.path, user));
    }
    int code = EXIT_FAILURE;
    if (child < 0)
        fprintf(stderr, "%s: %s\n", program, tierce_error());
    else
        code = wait_or_interrupt(program, child, &signals);
    /* Bounded, because a shell may have left this process children of its own. */
    for (int64_t deadline = clock_now() + 2 * SECOND;
         waitpid(-1, NULL, WNOHANG) >= 0 && lab_keep_waiting(deadline);) {
    }
    lab_folder_remove(&folder);
    sigprocmask(SIG_SETMASK, &previous, NULL);
    return code;
}
