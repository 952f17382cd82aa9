/* Prints a reference page from the library's own tables: `options` or `metrics`. */
#include <stdio.h>
#include <string.h>

#include "tierce.h"

static const char *const scopes[] = {"Cache", "Origin", "Space", "Shard"};

static void print_options(void) {
    puts("# Options\n\n"
         "Options belong to the whole *cache*, to an *origin* (a database), or to a *space* (a "
         "family of keys). L1 is a\n"
         "node's own memory, L2 is Redis, and a *load* fetches a value from the origin. "
         "[How Tierce works](concepts.md) has the other words.\n\n"
         "The sidecar and Python use the names, and Node the same in camel case. C uses the fields "
         "of `tierce_options`,\n"
         "`tierce_origin_options` and `tierce_space_options`. A space without a shared origin also "
         "takes `max_loads` and `load_timeout`.\n"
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
    static const char *const meanings[] = {
        [TIERCE_SCOPE_CACHE] =
            "These describe the whole node: one sidecar, or one process that uses the library.",
        [TIERCE_SCOPE_ORIGIN] = "An origin is a database, or whatever else values are loaded from.",
        [TIERCE_SCOPE_SPACE] = "A space is a family of keys with one query or loader. A load "
                               "fetches one key from the database.\n"
                               "Each read counts in exactly one of the first seven rows.",
        [TIERCE_SCOPE_SHARD] =
            "A shard is one Redis deployment: a server, a Sentinel group or a Cluster."};
    puts("# Metrics\n\n"
         "What does each figure mean? The names are the same in the sidecar's `INFO`, in C's "
         "`tierce_snapshot` and in Python's\n"
         "`stats()`. Node writes them like `l1Hits`, and [Prometheus](prometheus.md) like "
         "`tierce_l1_hits_total`.\n\n"
         "A counter rises from the start of the process, and a gauge says how things are now. "
         "A histogram counts durations by\n"
         "their length. Python and Node give histograms only in their Prometheus text.");
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++) {
        if (!i || tierce_metric_at(i - 1)->scope != metric->scope)
            printf("\n## %s\n\n%s\n\n| Name | Type | Meaning |\n|---|---|---|\n",
                   scopes[metric->scope], meanings[metric->scope]);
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
