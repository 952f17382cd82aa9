/* The patched code passes no world, so these are for the whole process. */
#include "patches.h"

#include "world.h"

const struct sabotage sabotages[] = {{"lease", "P"},
#include "sabotages.inc"
                                     {0}};

static const char *sabotage_in_force;
static const struct plan *plan_in_force;

const struct sabotage *sabotage_named(const char *name) {
    const struct sabotage *each = sabotages;
    while (each->name && strcmp(each->name, name) != 0)
        each++;
    return each->name ? each : NULL;
}

void sabotage_choose(const char *name) {
    sabotage_in_force = name;
}

bool is_sabotaged(const char *name) {
    return sabotage_in_force && strcmp(name, sabotage_in_force) == 0;
}

/* The lease is checked in a script, so the interpreter takes that out. */
struct interpreter *sabotage_begin(const char *name) {
    sabotage_choose(name);
    return interpreter_new(is_sabotaged("lease") ? "== ARGV[3 * i - 2]" : NULL);
}

void patches_follow(const struct plan *plan) {
    plan_in_force = plan;
}

uint64_t planned_log_length(uint64_t shipped) {
    return plan_in_force->log_length ? plan_in_force->log_length : shipped;
}

int64_t planned_lease(int64_t shipped) {
    return plan_in_force->lease ? plan_in_force->lease : shipped;
}

size_t planned_busy_loads(size_t shipped) {
    return plan_in_force->busy_loads ? plan_in_force->busy_loads : shipped;
}
