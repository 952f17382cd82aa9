#include "server/state/datasets.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "server/file.h"
#include "server/state/record.h"
#include "sql/program.h"

enum { HASH_SIZE = 8 };

static const char file_name[] = "datasets";

static void recall(struct backend *backend, const struct journal_record *record) {
    if (record->kind != RECORD_DATASET || record->data.size != 2 * HASH_SIZE)
        return;
    for (struct backend_origin *each = backend->origins; each; each = each->next) {
        if (!each->db || tierce__sql_url_hash(each->db) != load_le(record->data.data, HASH_SIZE))
            continue;
        each->saved_dataset = load_le(record->data.data + HASH_SIZE, HASH_SIZE);
        tierce__sql_assume_dataset(each->db, each->saved_dataset);
    }
}

void datasets_recall(const char *folder, struct backend *backend) {
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    struct buffer file = {0};
    int result = records_load(fd, file_name, &file);
    close(fd);
    struct record_reader reader = {.file = &file};
    for (struct journal_record record; !result && records_next(&reader, &record);)
        recall(backend, &record);
    tierce__buffer_free(&file);
}

static int write_file(const char *folder, const struct backend *backend) {
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    struct buffer file = {0};
    records_begin(&file);
    for (const struct backend_origin *each = backend->origins; each; each = each->next) {
        if (!each->saved_dataset)
            continue;
        char data[2 * HASH_SIZE];
        store_le(data, HASH_SIZE, tierce__sql_url_hash(each->db));
        store_le(data + HASH_SIZE, HASH_SIZE, each->saved_dataset);
        records_add(&file, &(struct journal_record){RECORD_DATASET, "", {data, sizeof data}});
    }
    int error = file_replace(fd, file_name, &file, NULL);
    tierce__buffer_free(&file);
    close(fd);
    return error;
}

int datasets_save(const char *folder, struct backend *backend) {
    bool changed = false;
    for (struct backend_origin *each = backend->origins; each; each = each->next) {
        uint64_t dataset = each->db ? tierce__sql_proven_dataset(each->db) : 0;
        changed |= dataset && dataset != each->saved_dataset;
        each->saved_dataset = dataset ? dataset : each->saved_dataset;
    }
    return changed ? write_file(folder, backend) : 0;
}
