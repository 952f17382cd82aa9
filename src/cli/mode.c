/* tierce mode */
#include "server/admin/mode.h"
#include "cli/fleet.h"
#include "server/admin/figures.h"

static void print(const struct fleet *fleet) {
    for (size_t i = 0; i < fleet->count; i++) {
        const struct answer *answer = &fleet->answers[i];
        if (!answer->json)
            continue;
        double left_ms = number_at(answer->json, "mode_left_ms");
        printf("%-*s  ", fleet_width(fleet), answer->address.text);
        cli_print_bytes(bytes_of(text_at(answer->json, "mode")));
        if (left_ms > 0)
            printf(" for %s", figure_time(left_ms).text);
        putchar('\n');
    }
}

int cli_mode(const struct invocation *invocation) {
    const char *name = invocation->operands[0];
    const char *duration = cli_flag(invocation, "for");
    if (mode_request_parse(&(struct mode_request){0}, name, duration))
        return cli_usage(invocation, "%s", tierce_error());
    json_t *body = json_pack("{ss ss*}", "mode", name, "for", duration);
    if (!body)
        return cli_fail(invocation, "%s", tierce_result_text(TIERCE_ENOMEM));
    struct fleet fleet;
    bool asked = fleet_ask(&fleet, invocation, "/api/mode", body);
    json_decref(body);
    if (!asked)
        return EXIT_FAILED;
    if (invocation->json)
        cli_print_json(fleet_json(&fleet));
    else
        print(&fleet);
    return fleet_finish(&fleet);
}
