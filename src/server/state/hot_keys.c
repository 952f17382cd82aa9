#include "server/state/hot_keys.h"

#include "server/file.h"
#include "server/state/record.h"

enum { KEYS_PER_SPACE = 1000, FILE_LIMIT = 4 << 20 };

static const char file_name[] = "hot-keys";

struct collector {
    struct buffer file;
    const char *space;
};

static void collect(tierce_id id, double reads_per_second, void *user) {
    (void)reads_per_second;
    struct collector *collector = user;
    if (collector->file.size < FILE_LIMIT)
        records_add(&collector->file,
                    &(struct journal_record){RECORD_KEY, collector->space, {id.data, id.size}});
}

int hot_keys_save(int folder, tierce *cache) {
    struct collector collector = {0};
    records_begin(&collector.file);
    tierce_space *space;
    for (size_t i = 0; (space = tierce_space_at(cache, i)); i++) {
        collector.space = tierce_space_name(space);
        tierce_hot_keys(space, KEYS_PER_SPACE, collect, &collector);
    }
    bool any = collector.file.size > RECORDS_HEADER_SIZE;
    int error = any ? file_replace(folder, file_name, &collector.file, NULL) : 0;
    tierce__buffer_free(&collector.file);
    return error;
}

int hot_keys_warm(int folder, const struct catalog *catalog, size_t *count) {
    struct buffer file = {0};
    int result = records_load(folder, file_name, &file);
    struct record_reader reader = {.file = &file};
    *count = 0;
    for (struct journal_record record; !result && records_next(&reader, &record);) {
        const struct served_space *route = catalog_space(catalog, bytes_of(record.name));
        tierce_sql_id room;
        if (route && route_normalize(route, &record.data, &room))
            *count +=
                !tierce_warm(route->space, &(tierce_id){record.data.data, record.data.size}, 1);
    }
    tierce__buffer_free(&file);
    return result;
}
