#include "server/state/journal.h"

#include <assert.h>
#include <errno.h>
#include <search.h>
#include <unistd.h>

#include "base/error.h"
#include "server/file.h"

static const char file_name[] = "invalidations";

int journal_open(struct journal *journal, int folder, size_t limit) {
    *journal = (struct journal){.folder = folder, .fd = -1, .limit = limit};
    struct buffer found = {0};
    int result = records_load(folder, file_name, &found);
    /* Only whole records are kept, so that nothing is appended to a torn one. */
    struct record_reader reader = {.file = &found};
    records_begin(&journal->contents);
    for (struct journal_record record; !result && records_next(&reader, &record);)
        records_add(&journal->contents, &record);
    journal->damaged = reader.damaged;
    tierce__buffer_free(&found);
    return result || !journal->contents.failed ? result : tierce__out_of_memory();
}

void journal_close(struct journal *journal) {
    if (journal->fd >= 0)
        close(journal->fd);
    tierce__buffer_free(&journal->contents);
}

bool journal_empty(const struct journal *journal) {
    return journal->contents.size <= RECORDS_HEADER_SIZE;
}

void journal_clear_spaces(struct buffer *file, tierce *cache) {
    tierce_space *space;
    for (size_t i = 0; (space = tierce_space_at(cache, i)); i++)
        records_add(file, &(struct journal_record){RECORD_CLEAR, .name = tierce_space_name(space)});
}

static int compare_names(const void *a, const void *b) {
    return strcmp(a, b);
}

static void keep_name(void *name) {
    (void)name;
}

static int collapse(struct journal *journal, tierce *cache) {
    struct buffer clears = {0};
    void *names = NULL;
    bool tags = false;
    records_begin(&clears);
    struct record_reader reader = {.file = &journal->contents};
    for (struct journal_record record; records_next(&reader, &record);) {
        tags |= record.kind == RECORD_TAG;
        if (record.kind == RECORD_TAG || tfind(record.name, &names, compare_names))
            continue;
        clears.failed |= !tsearch(record.name, &names, compare_names);
        records_add(&clears, &(struct journal_record){RECORD_CLEAR, .name = record.name});
    }
    tdestroy(names, keep_name);
    if (tags)
        journal_clear_spaces(&clears, cache);
    int error = clears.failed ? ENOMEM : clears.size > journal->limit / 2 ? EFBIG : 0;
    if (error) {
        tierce__buffer_free(&clears);
        return error;
    }
    tierce__buffer_free(&journal->contents);
    journal->contents = clears;
    journal->written = journal->marked = 0;
    return 0;
}

int journal_add(struct journal *journal, const struct journal_record *record, tierce *cache) {
    int error = 0;
    if (journal->contents.size >= journal->limit)
        error = journal->full ? EFBIG : collapse(journal, cache);
    journal->full = error == EFBIG;
    if (error)
        return error;
    records_add(&journal->contents, record);
    error = journal->contents.failed ? ENOMEM : 0;
    journal->contents.failed = false;
    return error;
}

int journal_commit(struct journal *journal) {
    const struct buffer *contents = &journal->contents;
    int error = 0;
    if (!journal->written) {
        if (journal->fd >= 0)
            close(journal->fd);
        journal->fd = -1;
        error = file_replace(journal->folder, file_name, contents, &journal->fd);
    } else if (journal->written < contents->size) {
        error = file_write_synced(journal->fd, contents->data + journal->written,
                                  contents->size - journal->written, journal->written);
    }
    /* After a failed sync the kernel may have dropped the pages, so trust none of the file. */
    journal->written = error ? 0 : contents->size;
    return error;
}

void journal_mark(struct journal *journal) {
    journal->marked = journal->contents.size;
}

void journal_drop_marked(struct journal *journal) {
    struct buffer *contents = &journal->contents;
    if (journal->marked <= RECORDS_HEADER_SIZE)
        return;
    assert(journal->marked <= contents->size);
    size_t kept = contents->size - journal->marked;
    memmove(contents->data + RECORDS_HEADER_SIZE, contents->data + journal->marked, kept);
    contents->size = RECORDS_HEADER_SIZE + kept;
    journal->written = journal->marked = 0;
}
