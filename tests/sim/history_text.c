/* A history as lines of text. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "history.h"

enum field_type { WIDE, NARROW, FLAG, TEXT, RESULT, SOURCE, FAULT };

struct field {
    const char *name;
    size_t offset;
    enum field_type type;
};

#define FIELD(owner, member, type)                                                                 \
    { #member, offsetof(struct owner, member), type }

static const struct field limit_fields[] = {
    FIELD(limits, max_lag_ms, WIDE),    FIELD(limits, redis_timeout_ms, WIDE),
    FIELD(limits, memory_bytes, WIDE),  FIELD(limits, slack_ms, WIDE),
    FIELD(limits, overrun_ms, WIDE),    FIELD(limits, prompt_ms, WIDE),
    FIELD(limits, recovery_ms, WIDE),   FIELD(limits, complete, FLAG),
    FIELD(limits, has_redis, FLAG),     FIELD(limits, l1_holds_all, FLAG),
    FIELD(limits, log_holds_all, FLAG), {0},
};

static const struct field space_fields[] = {
    FIELD(space_rules, name, TEXT),
    FIELD(space_rules, ttl_ms, WIDE),
    FIELD(space_rules, absent_ttl_ms, WIDE),
    FIELD(space_rules, stale_ms, WIDE),
    FIELD(space_rules, second_delete_ms, WIDE),
    FIELD(space_rules, load_timeout_ms, WIDE),
    FIELD(space_rules, max_loads, WIDE),
    FIELD(space_rules, origin, WIDE),
    FIELD(space_rules, if_error_ms, WIDE),
    FIELD(space_rules, jitter_percent, WIDE),
    FIELD(space_rules, refresh_ahead_percent, WIDE),
    FIELD(space_rules, l1_ttl_ms, WIDE),
    FIELD(space_rules, max_load_rate, WIDE),
    FIELD(space_rules, breaker_failures, WIDE),
    FIELD(space_rules, breaker_pause_ms, WIDE),
    FIELD(space_rules, outage_reloads, WIDE),
    FIELD(space_rules, filter, FLAG),
    FIELD(space_rules, loaderless, FLAG),
    FIELD(space_rules, followed, FLAG),
    {0},
};

static const struct field event_fields[] = {
    {"kind", offsetof(struct event, fault), FAULT},
    FIELD(event, node, NARROW),
    FIELD(event, begin, WIDE),
    FIELD(event, end, WIDE),
    FIELD(event, name, TEXT),
    FIELD(event, result, RESULT),
    FIELD(event, version, WIDE),
    FIELD(event, source, SOURCE),
    FIELD(event, tags, TEXT),
    FIELD(event, absent, FLAG),
    FIELD(event, stale, FLAG),
    FIELD(event, lent, FLAG),
    FIELD(event, free, FLAG),
    FIELD(event, unreachable, FLAG),
    FIELD(event, at_once, FLAG),
    FIELD(event, nested, FLAG),
    FIELD(event, versioned, FLAG),
    FIELD(event, ttl_ms, WIDE),
    FIELD(event, timeout_ms, NARROW),
    FIELD(event, deadline, WIDE),
    FIELD(event, from, WIDE),
    FIELD(event, healed, WIDE),
    FIELD(event, bytes, WIDE),
    FIELD(event, uncounted, WIDE),
    {0},
};

static const char *const kinds[] = {"commit",  "invalidate", "set",    "tag",    "clear",
                                    "flush",   "sync",       "read",   "load",   "fault",
                                    "drained", "informed",   "stored", "memory", NULL};

/* A word's value is its index. Any other result is written as the last. */
static const char *const *words_of(enum field_type type) {
    static const char *const results[] = {"ok",   "absent",  "queued",    "miss",  "load",
                                          "busy", "pending", "overtaken", "error", NULL};
    static const char *const sources[] = {"l1", "l2", "origin", "fallback", NULL};
    static const char *const faults[] = {"redis",    "pause",  "split",      "lost",     "clock",
                                         "overflow", "bypass", "cache_only", "degraded", "outage",
                                         "origin",   "start",  "stop",       NULL};
    return type == RESULT ? results : type == SOURCE ? sources : type == FAULT ? faults : NULL;
}

enum { RESULT_ERROR = TIERCE_OVERTAKEN + 1 };

/* ---- Writing ---- */

static void print_field(FILE *to, const struct field *field, const char *at, bool even_zero) {
    if (field->type == TEXT) {
        if (*(const char *const *)at)
            fprintf(to, " %s=%s", field->name, *(const char *const *)at);
        return;
    }
    int64_t number = field->type == WIDE   ? *(const int64_t *)at
                     : field->type == FLAG ? *(const bool *)at
                                           : *(const int *)at;
    if (!number && !even_zero)
        return;
    if (words_of(field->type))
        fprintf(to, " %s=%s", field->name,
                words_of(field->type)[number < 0 ? RESULT_ERROR : number]);
    else
        fprintf(to, " %s=%" PRId64, field->name, number);
}

static void print_line(FILE *to, const char *kind, const struct field *field, const void *owner) {
    flockfile(to);
    fputs(kind, to);
    for (bool is_event = field == event_fields; field->name; field++)
        print_field(to, field, (const char *)owner + field->offset,
                    !is_event || (field->type == FAULT && kind == kinds[EVENT_FAULT]) ||
                        (field->type == SOURCE && kind == kinds[EVENT_READ]));
    fputc('\n', to);
    funlockfile(to);
}

void limits_print(FILE *to, const struct limits *limits) {
    print_line(to, "limits", limit_fields, limits);
}

void space_rules_print(FILE *to, const struct space_rules *rules) {
    print_line(to, "space", space_fields, rules);
}

void event_print(FILE *to, const struct event *event) {
    print_line(to, kinds[event->kind], event_fields, event);
}

void history_print(FILE *to, const struct history *history) {
    limits_print(to, &history->limits);
    for (size_t i = 0; i < history->spaces.count; i++)
        space_rules_print(to, &history->spaces.at[i]);
    for (size_t i = 0; i < history->events.count; i++)
        event_print(to, &history->events.at[i]);
}

/* ---- Reading ---- */

static int index_of(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (!strcmp(words[i], word))
            return i;
    return -1;
}

static bool parse_value(const struct field *field, char *at, const char *text) {
    if (field->type == TEXT) {
        *(const char **)at = text;
        return true;
    }
    if (words_of(field->type)) {
        int index = index_of(words_of(field->type), text);
        *(int *)at = field->type == RESULT && index == RESULT_ERROR ? TIERCE_ELOAD : index;
        return index >= 0;
    }
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (field->type == WIDE)
        *(int64_t *)at = number;
    else if (field->type == FLAG)
        *(bool *)at = number;
    else
        *(int *)at = (int)number;
    return !errno && end != text && !*end && number >= 0;
}

#define BLANKS " \t\r\n"

/* Returns the first word that makes no sense, or NULL. */
static const char *parse_fields(const struct field *fields, void *owner, char **rest) {
    for (const char *word; (word = strtok_r(NULL, BLANKS, rest));) {
        size_t size = strcspn(word, "=");
        const struct field *field = fields;
        while (field->name &&
               (strlen(field->name) != size || strncmp(field->name, word, size) != 0))
            field++;
        if (!field->name || !word[size] ||
            !parse_value(field, (char *)owner + field->offset, word + size + 1))
            return word;
    }
    return NULL;
}

static const char *parse_line(struct history *history, char *line) {
    char *rest;
    const char *kind = strtok_r(line, BLANKS, &rest);
    if (!kind || *kind == '#')
        return NULL;
    if (!strcmp(kind, "limits"))
        return parse_fields(limit_fields, &history->limits, &rest);
    if (!strcmp(kind, "space")) {
        struct space_rules rules = space_rules_default(NULL);
        const char *bad = parse_fields(space_fields, &rules, &rest);
        history_add_space(history, &rules);
        return bad;
    }
    if (index_of(kinds, kind) < 0)
        return kind;
    struct event event = {.kind = (enum event_kind)index_of(kinds, kind)};
    const char *bad = parse_fields(event_fields, &event, &rest);
    history_add(history, &event);
    return bad;
}

bool history_read(struct history *history, FILE *from, FILE *report) {
    char *line = NULL;
    size_t capacity = 0;
    const char *bad = NULL;
    for (size_t number = 1; !bad && getline(&line, &capacity, from) >= 0; number++)
        if ((bad = parse_line(history, line)))
            fprintf(report, "line %zu: cannot read \"%s\"\n", number, bad);
    free(line);
    return !bad;
}
