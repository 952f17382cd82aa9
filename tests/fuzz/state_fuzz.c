/* The files of state_dir. Whatever is read lies within the limits. And if one byte of a file is
 * changed, every other record is still read, and the loss is noticed.
 *
 * The input is read twice: as a file, and as lines of a kind, a name, a blank and data, which are
 * written to a file whose byte at the place that the first line gives is then changed. */
#include <fcntl.h>

#include "fuzz.h"
#include "server/state/record.h"

/* Writes what can be read to `out`, and returns the number of records. */
static size_t salvage(const struct buffer *file, struct buffer *out, bool *damaged) {
    struct record_reader reader = {.file = file};
    size_t count = 0;
    records_begin(out);
    for (struct journal_record record; records_next(&reader, &record); count++) {
        REQUIRE(record.kind && strlen(record.name) <= TIERCE_MAX_NAME);
        REQUIRE(record.data.size <= TIERCE_MAX_ID && reader.at <= file->size);
        records_add(out, &record);
    }
    *damaged = reader.damaged;
    return count;
}

static void read_as_file(struct bytes input) {
    struct memory_file file = memory_file(input);
    struct buffer loaded = {0};
    struct buffer kept = {0};
    struct buffer again = {0};
    bool damaged;
    if (records_load(AT_FDCWD, file.path, &loaded)) {
        REQUIRE(is_one_line(tierce_error()));
    } else {
        size_t count = salvage(&loaded, &kept, &damaged);
        REQUIRE(damaged || bytes_start_with(contents(&loaded), contents(&kept)));
        REQUIRE(salvage(&kept, &again, &damaged) == count && !damaged);
    }
    close(file.fd);
    tierce__buffer_free(&loaded);
    tierce__buffer_free(&kept);
    tierce__buffer_free(&again);
}

static void add_line(struct buffer *file, struct bytes line) {
    char name[TIERCE_MAX_NAME + 1];
    unsigned kind = take_choice(&line);
    struct bytes given = bytes_split(&line, ' ');
    snprintf(name, sizeof name, "%.*s", (int)given.size, given.data);
    records_add(file, &(struct journal_record){kind ? kind : RECORD_KEY,
                                               name,
                                               {line.data, line.size % (TIERCE_MAX_ID + 1)}});
}

/* An id may itself hold a record, which can only cause one more invalidation. */
static bool has_all_in_order(const struct buffer *file, const struct buffer *wanted) {
    struct record_reader reader = {.file = file}, wanted_reader = {.file = wanted};
    for (struct journal_record next, found; records_next(&wanted_reader, &next);) {
        do {
            if (!records_next(&reader, &found))
                return false;
        } while (found.kind != next.kind || strcmp(found.name, next.name) != 0 ||
                 !bytes_equal(found.data, next.data));
    }
    return true;
}

static void read_after_damage(struct bytes input) {
    struct buffer file = {0};
    struct buffer others = {0}; /* the records that the change misses */
    struct buffer kept = {0};
    unsigned change = take_choice(&input);
    uint64_t place;
    bytes_to_number(bytes_split(&input, '\n'), &place);
    records_begin(&file);
    records_begin(&others);
    size_t hit_end = 0;
    while (input.size) {
        size_t start = file.size;
        add_line(&file, bytes_split(&input, '\n'));
        if (change && place >= start && place < file.size) {
            file.data[place] ^= (char)change;
            hit_end = file.size;
        } else {
            buffer_append(&others, file.data + start, file.size - start);
        }
    }
    bool damaged;
    salvage(&file, &kept, &damaged);
    REQUIRE(hit_end ? has_all_in_order(&kept, &others)
                    : bytes_equal(contents(&kept), contents(&others)));
    REQUIRE(hit_end == file.size || damaged == (hit_end != 0));
    tierce__buffer_free(&file);
    tierce__buffer_free(&others);
    tierce__buffer_free(&kept);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    read_as_file((struct bytes){data, size});
    read_after_damage((struct bytes){data, size});
    return 0;
}
