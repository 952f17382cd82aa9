#include "drill/figures.h"

#include <stdio.h>
#include <string.h>

#include "base/list.h"
#include "drill/show.h"

static const struct row {
    const char *key, *label;
} rows[] = {
    {"queries", "Queries at the database"},
    {"ids_queried", "  ids in them"},
    {"peak_queries", "  most at once"},
    {"node_peak_queries", "  most at once from one node"},
    {"p50_ns", "Read latency, p50"},
    {"p99_ns", "Read latency, p99"},
    {"errors", "Errors"},
    {"stale", "Stale answers"},
    {"wrong", "Wrong answers"},

    {"passed_ppm", "Reads that reached Redis or the database"},
    {"filter_bytes", "Size of the filter, in bytes"},
    {"real_refused", "Real ids refused, of all"},
    {"new_refused", "New ids refused after their invalidation"},
    {"l1_hit_ppm", "Reads of real ids answered from L1"},
    {"waited", "Reads that waited for the query"},
    {"shortest_life_ns", "Shortest lifetime"},
    {"longest_life_ns", "Longest lifetime"},
    {"same_life_ppm", "Most keys with one lifetime, to 1% of the ttl"},
    {"outage_ns", "Length of the outage"},
    {"outage_ids", "  most ids that a node queried in it"},
    {"breakers_opened", "  nodes whose breaker opened"},
    {"redis_reads_while_open", "  keys asked of Redis behind an open breaker"},
    {"recovery_ns", "Time until every node was back on L2"},
    {"after_outage_ns", "Time watched after the return"},
    {"after_outage_ids", "  most ids that a node queried in it"},
    {"pool_waits", "Waits for a pooled Redis connection"},
    {"healthy_errors", "Errors in the healthy space"},
    {"healthy_calm_p99_ns", "  its p99 before the trouble"},
    {"healthy_troubled_p99_ns", "  its p99 during the trouble"},
    {"troubled_errors", "Errors in the troubled space"},
    {"troubled_queries", "  its queries during the trouble"},
    {"longest_call_ns", "Longest call"},
    {"optional_shed", "Reads shed in the optional space"},
    {"optional_first_shed_ns", "  the first, after the slowdown"},
    {"required_shed", "Reads shed in the required space"},
    {"required_first_shed_ns", "  the first, after the slowdown"},
    {"nodes_degraded", "Nodes that entered degraded mode"},
    {"nodes_normal", "Nodes in normal mode at the end"},
    {"normal_after_ns", "  since this long after the recovery"},
};

static struct shown show_figure(const json_t *figures, const char *key) {
    const json_t *found = json_object_get(figures, key);
    if (!found)
        return (struct shown){"-"};
    int64_t value = json_integer_value(found);
    const char *unit = strrchr(key, '_');
    if (unit && strcmp(unit, "_ns") == 0)
        return show_time(value);
    struct shown shown = show_count((uint64_t)value);
    if (unit && strcmp(unit, "_ppm") == 0)
        snprintf(shown.text, sizeof shown.text, "%.2f%%", (double)value / 10000);
    return shown;
}

static void print_line(const char *label, const char *plain, const char *tierce) {
    printf("  %-48s", label);
    if (plain)
        printf(" %13s", plain);
    printf(" %13s\n", tierce);
}

void figures_print(const json_t *plain, const json_t *tierce) {
    putchar('\n');
    print_line("", plain ? "cache-aside" : NULL, "Tierce");
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (json_object_get(plain, row->key) || json_object_get(tierce, row->key))
            print_line(row->label, plain ? show_figure(plain, row->key).text : NULL,
                       show_figure(tierce, row->key).text);
    int64_t slow = json_integer_value(json_object_get(plain, "p99_ns"));
    int64_t fast = json_integer_value(json_object_get(tierce, "p99_ns"));
    if (fast && slow >= 2 * fast)
        printf("\n  Tierce's p99 is %s times lower.\n", show_count((uint64_t)(slow / fast)).text);
}
