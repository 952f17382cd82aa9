/* `tierce drill`: the same traffic through a plain cache-aside client and through Tierce. */
#ifndef TIERCE_DRILL_H
#define TIERCE_DRILL_H

/* argv[0] is "drill". It forks, so call it before any thread starts.
 * Returns the exit code: 0 done, 1 failed, 2 usage. */
int drill_main(int argc, char **argv);

#endif
