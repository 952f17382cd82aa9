/* The metric table in the Prometheus text format. A row's name gains "tierce_", a counter's also
 * "_total", and times are in seconds. */
#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/value.h"
#include "runtime/hit.h"

/* A space, an origin, a shard or the cache. */
struct member {
    tierce_scope scope;
    char name[sizeof((tierce_shard_info){0}.name)];
    tierce_snapshot stats;
    char origin[NAME_SIZE], cause[ERROR_SIZE]; /* of a space */
};

struct census {
    struct member *members;
    size_t count;
};

static struct member *enrol(struct census *census, tierce_scope scope, const char *name) {
    struct member *member = &census->members[census->count++];
    member->scope = scope;
    snprintf(member->name, sizeof member->name, "%s", name);
    return member;
}

static void enrol_space(struct census *census, const tierce_space *space) {
    struct member *member = enrol(census, TIERCE_SCOPE_SPACE, space->name);
    tierce_space_info info = {0};
    tierce__stats_of_space(space, &member->stats);
    tierce__count_hits(space, &member->stats);
    tierce__describe_symptoms(space->account, &info);
    snprintf(member->origin, sizeof member->origin, "%s", info.origin);
    if (member->stats.loads_failing)
        snprintf(member->cause, sizeof member->cause, "%s", info.cause);
}

/* Inside one step, so that a reload can neither drop a series nor repeat one. */
static bool take_census(struct census *census, const struct core *core) {
    size_t shards = tierce__shard_count(core);
    size_t most = 1 + core->space_count + shards;
    LIST_EACH (tierce_origin, origin, &core->origins, node)
        most++;
    if (!(census->members = calloc(most, sizeof *census->members)))
        return false;
    tierce__stats_of_cache(core, &enrol(census, TIERCE_SCOPE_CACHE, "")->stats);
    for (size_t i = 0; i < core->space_count; i++)
        if (!core->spaces[i]->closed)
            enrol_space(census, core->spaces[i]);
    LIST_EACH (tierce_origin, origin, &core->origins, node)
        tierce__origin_stats(origin, &enrol(census, TIERCE_SCOPE_ORIGIN, origin->name)->stats);
    for (size_t i = 0; i < shards; i++) {
        tierce_shard_info info = {0};
        tierce_snapshot stats = {0};
        tierce__describe_shard(core, i, &stats, &info);
        enrol(census, TIERCE_SCOPE_SHARD, info.name)->stats = stats;
    }
    return true;
}

/* The size of the UTF-8 character at the start of a C string, or 0 if it is malformed. */
static size_t character_size(const unsigned char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return 1;
    size_t size = text[0] >= 0xF0 ? 4 : text[0] >= 0xE0 ? 3 : 2;
    uint32_t code = text[0] & (0xFFU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3F);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return text[0] < 0xC0 || code < least[size] || code > 0x10FFFF || surrogate ? 0 : size;
}

/* One byte that is not UTF-8 would fail the whole scrape. Names have no braces, so "{FF}" can
 * meet no other name. */
static void write_label_value(struct buffer *out, const char *text) {
    while (*text) {
        size_t size = character_size((const unsigned char *)text);
        if (*text == '"' || *text == '\\')
            buffer_byte(out, '\\');
        if (!size || (unsigned char)*text < ' ')
            tierce__buffer_format(out, "{%02X}", (unsigned char)*text);
        else
            buffer_append(out, text, size);
        text += size ? size : 1;
    }
}

/* Writes a line up to its value. `bound` is a bucket's, or NULL. */
static void write_series(struct buffer *out, const char *name, const char *suffix,
                         const struct member *member, const char *bound) {
    static const char *const labels[] = {[TIERCE_SCOPE_ORIGIN] = "origin",
                                         [TIERCE_SCOPE_SPACE] = "space",
                                         [TIERCE_SCOPE_SHARD] = "shard"};
    const char *label = labels[member->scope];
    buffer_text(out, name);
    buffer_text(out, suffix);
    if (label) {
        tierce__buffer_format(out, "{%s=\"", label);
        write_label_value(out, member->name);
        buffer_byte(out, '"');
    }
    if (bound)
        tierce__buffer_format(out, "%cle=\"%s\"", label ? ',' : '{', bound);
    buffer_text(out, label || bound ? "} " : " ");
}

struct seconds {
    char text[DECIMAL_SIZE + 8];
};

/* From integers, since %f would follow the program's locale. */
static struct seconds seconds_of(uint64_t us) {
    struct seconds seconds;
    char *end = seconds.text + snprintf(seconds.text, sizeof seconds.text, "%" PRIu64 ".%06" PRIu64,
                                        us / 1000000, us % 1000000);
    while (end[-1] == '0')
        end--;
    *(end[-1] == '.' ? end - 1 : end) = 0;
    return seconds;
}

static void write_histogram(struct buffer *out, const char *name, const struct member *member,
                            const tierce_histogram *histogram) {
    uint64_t count = 0;
    for (int i = 0; i < TIERCE_BUCKETS; i++) {
        struct seconds bound = seconds_of(UINT64_C(125) << i);
        count += histogram->buckets[i];
        write_series(out, name, "_bucket", member, i < TIERCE_BUCKETS - 1 ? bound.text : "+Inf");
        tierce__buffer_format(out, "%" PRIu64 "\n", count);
    }
    write_series(out, name, "_sum", member, NULL);
    tierce__buffer_format(out, "%s\n", seconds_of(histogram->sum_us).text);
    write_series(out, name, "_count", member, NULL);
    tierce__buffer_format(out, "%" PRIu64 "\n", count);
}

static void write_family(struct buffer *out, const tierce_metric_info *metric,
                         const struct census *census) {
    static const char *const types[] = {"counter", "gauge", "histogram"};
    int size = (int)strlen(metric->name);
    bool in_ms = size > 3 && strcmp(metric->name + size - 3, "_ms") == 0;
    char name[96];
    snprintf(name, sizeof name, "tierce_%.*s%s%s", in_ms ? size - 3 : size, metric->name,
             in_ms || metric->type == TIERCE_HISTOGRAM ? "_seconds" : "",
             metric->type == TIERCE_COUNTER ? "_total" : "");
    tierce__buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, metric->help, name,
                          types[metric->type]);
    for (size_t i = 0; i < census->count; i++) {
        const struct member *member = &census->members[i];
        const void *field = (const char *)&member->stats + metric->offset;
        if (member->scope != metric->scope)
            continue;
        if (metric->type == TIERCE_HISTOGRAM) {
            write_histogram(out, name, member, field);
            continue;
        }
        uint64_t value = *(const uint64_t *)field;
        write_series(out, name, "", member, NULL);
        if (in_ms)
            buffer_text(out, seconds_of(value * 1000).text);
        else
            buffer_decimal(out, value);
        buffer_byte(out, '\n');
    }
}

/* Alerts take their words from these labels. */
static void write_space_info(struct buffer *out, const struct census *census) {
    buffer_text(out,
                "# HELP tierce_space_info A space's origin, and the cause while its loads fail.\n"
                "# TYPE tierce_space_info gauge\n");
    for (size_t i = 0; i < census->count; i++) {
        const struct member *member = &census->members[i];
        if (member->scope != TIERCE_SCOPE_SPACE)
            continue;
        buffer_text(out, "tierce_space_info{space=\"");
        write_label_value(out, member->name);
        buffer_text(out, "\",origin=\"");
        write_label_value(out, member->origin);
        buffer_text(out, "\",cause=\"");
        write_label_value(out, member->cause);
        buffer_text(out, "\"} 1\n");
    }
}

int tierce_prometheus(tierce *cache, tierce_value *text) {
    int result = tierce__check_cache(cache);
    if (result < 0)
        return result;
    if (!text)
        return tierce__fail(TIERCE_EINVAL, "the text is NULL");
    struct census census = {0};
    tierce__enter(cache);
    bool taken = take_census(&census, &cache->core);
    tierce__leave(cache, IO_THREAD_WRITES);

    struct buffer out = {.failed = !taken};
    buffer_text(&out, "# HELP tierce_build_info The library's version.\n"
                      "# TYPE tierce_build_info gauge\n"
                      "tierce_build_info{version=\"" TIERCE_VERSION "\"} 1\n");
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++)
        write_family(&out, metric, &census);
    write_space_info(&out, &census);
    if (out.failed || !tierce__value_assign(text, (struct bytes){out.data, out.size}))
        result = tierce__out_of_memory();
    tierce__buffer_free(&out);
    free(census.members);
    return result;
}
