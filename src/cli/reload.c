/* tierce reload */
#include <limits.h>

#include "cli/cli.h"
#include "server/control.h"

static void print(const struct invocation *invocation, struct bytes report) {
    json_t *lines = json_array();
    for (const char *end; report.size && (end = memchr(report.data, '\n', report.size));) {
        struct bytes line = {report.data, (size_t)(end - report.data)};
        json_array_append_new(lines, text_to_json(line.data, line.size));
        if (!invocation->json) {
            cli_print_bytes(line);
            putchar('\n');
        }
        report = bytes_after(report, line.size + 1);
    }
    if (invocation->json)
        cli_print_json(json_pack("{sO}", "messages", lines));
    json_decref(lines);
}

int cli_reload(const struct invocation *invocation) {
    int64_t pid;
    if (!bytes_to_range(bytes_of(invocation->operands[0]), 1, INT_MAX, &pid))
        return cli_usage(invocation, "expected the process id of a running tierce serve");
    struct buffer report = {0};
    int result = control_reload((pid_t)pid, &report);
    if (!result)
        print(invocation, (struct bytes){report.data, report.size});
    tierce__buffer_free(&report);
    return result ? cli_fail(invocation, "%s", tierce_error()) : EXIT_DONE;
}
