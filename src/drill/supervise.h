/* Work that leaves no process and no file behind, even if it crashes or is interrupted. */
#ifndef TIERCE_DRILL_SUPERVISE_H
#define TIERCE_DRILL_SUPERVISE_H

#include <sys/types.h>

/* Runs `work` in a child process, with a scratch folder that is also its TMPDIR.
 * Returns its exit code. */
int supervise(const char *program, int (*work)(const char *folder, void *user), void *user);

/* As fork, but the child dies with the calling thread. A failure sets tierce_error. */
pid_t fork_dependent(void);

#endif
