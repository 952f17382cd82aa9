/* bench-delay PORT MICROSECONDS: a relay to a loopback port that adds so much to each round trip.
 * It prints its own port, and ends with its standard input. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "support/nodes.h"

int main(int argc, char **argv) {
    prctl(PR_SET_TIMERSLACK, 1); /* or each sleep would be 50 microseconds longer */
    struct lab_relay *relay = argc == 3 ? lab_relay_open((int)strtol(argv[1], NULL, 10)) : NULL;
    if (!relay)
        bench_fail("usage: bench-delay PORT MICROSECONDS");
    lab_relay_set(relay, (struct lab_rule){.delay_us = strtol(argv[2], NULL, 10) / 2});
    printf("%d\n", lab_relay_port(relay));
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    lab_relay_close(relay);
    return 0;
}
