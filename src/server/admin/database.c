/* The verdicts on loads: which space is in trouble, on which origin, and why. */
#include <stdio.h>

#include "base/error.h"
#include "server/admin/history.h"
#include "server/admin/verdicts.h"
#include "server/catalog.h"

/* So that many spaces with one trouble leave room for the other findings. */
enum { MOST_SPACES_NAMED = 5 };

static struct figure time_of_us(int64_t us) {
    return figure_time((double)us / 1000);
}

static bool is_cut_off(const struct surveyed_space *space) {
    return space->stats.loads_failing && space->info.unreachable;
}

struct failure_text {
    char text[TIERCE_MAX_NAME + ERROR_SIZE + 64];
};

/* "On main, 12 s ago: no such table" */
static struct failure_text last_failure(const struct surveyed_space *space) {
    struct failure_text failure;
    char age[48] = "";
    if (space->info.error_age_ms >= RECENT_SECONDS * INT64_C(1000))
        snprintf(age, sizeof age, ", %s ago", figure_time((double)space->info.error_age_ms).text);
    size_t size = strlen(space->info.error);
    bool has_stop = size && space->info.error[size - 1] == '.';
    snprintf(failure.text, sizeof failure.text, "%s %s%s: %s%s",
             space->info.has_loader ? "On" : "In",
             space->info.has_loader ? space->origin->name : "a client", age, space->info.error,
             has_stop ? "" : ".");
    return failure;
}

static void examine_origin(struct diagnosis *diagnosis, const struct surveyed_origin *origin) {
    const struct survey *survey = diagnosis->survey;
    const struct surveyed_space *witness = NULL;
    for (size_t i = survey->space_count; i--;)
        if (survey->spaces[i].origin == origin && is_cut_off(&survey->spaces[i]))
            witness = &survey->spaces[i];
    char title[TITLE_SIZE];
    if (witness) {
        snprintf(title, sizeof title, "The database %s cannot be reached", origin->name);
        say(diagnosis, DATABASE, origin->is_down ? FAILING : WARNING, title,
            "A load of %s failed. %s%s", witness->name, last_failure(witness).text,
            origin->is_down ? " Its spaces get only trial loads, until one succeeds." : "");
    } else if (origin->stats.loads_overdue && origin->condition == CONDITION_OK) {
        say(diagnosis, DATABASE, WARNING, "The database is slow",
            "Loads past their deadline hold %s of the %s permits of %s.",
            counted(origin->stats.loads_overdue).text, counted(origin->stats.max_loads).text,
            origin->name);
    }
}

static void say_failing(struct diagnosis *diagnosis, const struct surveyed_space *space) {
    bool is_broken = space->stats.breaker_open;
    char title[TITLE_SIZE];
    snprintf(title, sizeof title, "%s of %s fail", is_broken ? "Loads" : "Some loads", space->name);
    say(diagnosis, DATABASE, is_broken ? FAILING : WARNING, title, "%s%s", last_failure(space).text,
        is_broken              ? " The space gets only trial loads, until one succeeds."
        : space->info.at_limit ? " Others are refused, as the origin is at its limit."
                               : "");
}

static void say_slow(struct diagnosis *diagnosis, const struct surveyed_space *space) {
    const tierce_space_info *info = &space->info;
    const char *place = info->has_loader ? info->origin : "its clients";
    char title[TITLE_SIZE];
    snprintf(title, sizeof title, "Loads of %s are slow", space->name);
    if (info->former_load_us)
        say(diagnosis, DATABASE, WARNING, title, "They take %s on %s, and used to take %s.",
            time_of_us(info->load_us).text, place, time_of_us(info->former_load_us).text);
    else
        say(diagnosis, DATABASE, WARNING, title,
            "They take %s on %s, which is over half of load_timeout.",
            time_of_us(info->load_us).text, place);
}

static void say_limited(struct diagnosis *diagnosis, const struct surveyed_space *space) {
    const struct surveyed_origin *origin = space->origin;
    char title[TITLE_SIZE];
    snprintf(title, sizeof title, "Loads of %s are refused", space->name);
    say(diagnosis, DATABASE, WARNING, title,
        "%s is %s: it runs at most %s loads at once, and one of these takes %s.%s", origin->name,
        origin->stats.degraded ? "overloaded" : "at its limit",
        counted(origin->stats.max_loads).text, time_of_us(space->info.load_us).text,
        origin->stats.degraded
            ? " Stale copies are served at once, and optional spaces do not load."
            : "");
}

static void examine_spaces(struct diagnosis *diagnosis) {
    const struct survey *survey = diagnosis->survey;
    size_t troubled = 0;
    for (size_t i = 0; i < survey->space_count; i++) {
        const struct surveyed_space *space = &survey->spaces[i];
        bool has_trouble =
            space->stats.loads_failing || space->stats.loads_slow || space->info.at_limit;
        if (!has_trouble || is_cut_off(space) || space->origin->is_down ||
            ++troubled > MOST_SPACES_NAMED)
            continue;
        if (space->stats.loads_failing)
            say_failing(diagnosis, space);
        else if (space->stats.loads_slow)
            say_slow(diagnosis, space);
        else
            say_limited(diagnosis, space);
    }
    if (troubled > MOST_SPACES_NAMED)
        say(diagnosis, DATABASE, WARNING, "More spaces are in trouble",
            "The table of spaces lists all %zu first.", troubled);
}

/* Nothing tells whether a fault has been mended since. */
static void say_not_tried(struct diagnosis *diagnosis) {
    static const char title[] = "The database is not being tried";
    const struct survey *survey = diagnosis->survey;
    for (size_t i = 0; i < survey->space_count; i++)
        if (survey->spaces[i].stats.loads_failing) {
            say(diagnosis, DATABASE, WARNING, title,
                "In cache-only mode this node sends it nothing. Before that, loads of %s failed. "
                "%s",
                survey->spaces[i].name, last_failure(&survey->spaces[i]).text);
            return;
        }
    say(diagnosis, DATABASE, HEALTHY, title, "In cache-only mode this node sends it nothing.");
}

void examine_database(struct diagnosis *diagnosis) {
    const tierce_snapshot *recent = diagnosis->recent;
    if (recent->mode == TIERCE_MODE_CACHE_ONLY) {
        say_not_tried(diagnosis);
        return;
    }
    for (size_t i = 0; i < diagnosis->survey->origin_count; i++)
        examine_origin(diagnosis, &diagnosis->survey->origins[i]);
    examine_spaces(diagnosis);
    if (recent->misses > recent->origin_loads)
        say(diagnosis, DATABASE, HEALTHY, "The database is safe from this node",
            "It gets %s loads a second. Clients deal with %s misses themselves.",
            rate(diagnosis, recent->origin_loads).text, rate(diagnosis, recent->misses).text);
    else
        say(diagnosis, DATABASE, HEALTHY, "The database is safe",
            "It gets %s loads a second, for %s reads.", rate(diagnosis, recent->origin_loads).text,
            rate(diagnosis, count_reads(recent)).text);
}

/* These are notes, and no warnings: a space may be meant to change by expiry alone. */
void examine_reloads(struct diagnosis *diagnosis) {
    const struct survey *survey = diagnosis->survey;
    for (size_t i = 0; i < survey->space_count && diagnosis->note_count < MOST_NOTES; i++) {
        const struct surveyed_space *space = &survey->spaces[i];
        const tierce_space_info *info = &space->info;
        if (!info->unannounced_changes)
            continue;
        struct key_text key;
        key_for_clients(&key, space->name, (struct bytes){info->changed_id, info->changed_id_size});
        struct verdict *note = &diagnosis->notes[diagnosis->note_count++];
        snprintf(note->title, sizeof note->title,
                 "%s of the reloads of %s found a change that nobody announced",
                 figure_share((double)info->unannounced_changes, (double)info->reloads).text,
                 space->name);
        snprintf(note->detail, sizeof note->detail,
                 "That is %s of %s in the last minutes%s%s. Readers may have got the old value "
                 "until the reload, so a write may lack its invalidation.",
                 counted(info->unannounced_changes).text, counted(info->reloads).text,
                 info->changed_id_size ? ", most recently " : "",
                 info->changed_id_size ? tierce__quote(key.text, key.size).text : "");
    }
}
