/* Prints a reference page from the library's own tables: `options` or `metrics`. */
#include <stdio.h>
#include <string.h>

#include "tierce.h"

static const char *const scopes[] = {"Cache", "Origin", "Space", "Shard"};

static void print_options(void) {
    puts("# Options\n\n"
         "The sidecar's file uses the names, and C the fields of `tierce_options`, "
         "`tierce_origin_options` and\n"
         "`tierce_space_options`. A space without a shared origin also takes `max_loads` and "
         "`load_timeout`.\n"
         "Durations are written with `ms`, `s`, `m`, `h` or `d`, and sizes with `B`, `KiB`, `MiB` "
         "or `GiB`.");
    const tierce_option_info *option;
    for (size_t i = 0; (option = tierce_option_at(i)); i++) {
        if (!i || tierce_option_at(i - 1)->scope != option->scope)
            printf("\n## %s\n\n| Name | Field | Default | Meaning |\n|---|---|---|---|\n",
                   scopes[option->scope]);
        printf("| `%s` | `%s` | %s | %s |\n", option->name, option->field,
               *option->default_text ? option->default_text : "none", option->help);
    }
}

static void print_metrics(void) {
    static const char *const types[] = {"counter", "gauge", "histogram"};
    puts("# Metrics\n\n"
         "These are the fields of `tierce_snapshot` and the lines of the sidecar's `INFO`.\n"
         "[Monitoring](monitoring.md) says how they appear in Prometheus.");
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++) {
        if (!i || tierce_metric_at(i - 1)->scope != metric->scope)
            printf("\n## %s\n\n| Name | Type | Meaning |\n|---|---|---|\n", scopes[metric->scope]);
        printf("| `%s` | %s | %s |\n", metric->name, types[metric->type], metric->help);
    }
}

int main(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "options"))
        print_options();
    else
        print_metrics();
    return 0;
}
