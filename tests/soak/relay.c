/* soak-relay PORT: the lab's relay to a loopback port, steered from standard input. It prints its
 * own port, and answers each of these lines once it holds:
 *
 *   pass | hold | drop | slow | cut   [only for connections that have sent this word] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lab/lab.h"
#include "tierce.h"

enum { SLOW_MS = 150 };

int main(int argc, char **argv) {
    struct lab_relay *relay = argc == 2 ? lab_relay_open(atoi(argv[1])) : NULL;
    if (!relay) {
        fprintf(stderr, "usage: soak-relay PORT\n%s\n", tierce_error());
        return 2;
    }
    setlinebuf(stdout);
    printf("%d\n", lab_relay_port(relay));
    for (char line[64]; fgets(line, sizeof line, stdin); puts("done")) {
        char *rest = line;
        const char *order = strsep(&rest, " \n");
        const char *word = rest && *rest ? strsep(&rest, "\n") : NULL;
        enum lab_flow flow = !strcmp(order, "hold")   ? LAB_HOLD
                             : !strcmp(order, "drop") ? LAB_DROP
                                                      : LAB_PASS;
        if (!strcmp(order, "cut"))
            lab_relay_cut(relay, word);
        else
            lab_relay_set(relay,
                          (struct lab_rule){.requests = flow,
                                            .replies = flow,
                                            .reply_delay_ms = !strcmp(order, "slow") ? SLOW_MS : 0,
                                            .word = word});
    }
    lab_relay_close(relay);
    return 0;
}
