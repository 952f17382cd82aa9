#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/file.h"
#include "server/state/journal.h"

enum { LIMIT = 1024 };

struct fixture {
    char path[32];
    int folder;
    tierce *cache;
    struct journal journal;
};

static int set_up(void **state) {
    struct fixture *f = *state = calloc(1, sizeof *f);
    tierce_space *space;
    snprintf(f->path, sizeof f->path, "/tmp/tierce-journal-XXXXXX");
    f->folder = mkdtemp(f->path) ? open(f->path, O_RDONLY | O_DIRECTORY) : -1;
    return f->folder < 0 || tierce_open(&f->cache, NULL) ||
           tierce_space_open(&space, f->cache, "open", NULL) ||
           journal_open(&f->journal, f->folder, LIMIT);
}

static int tear_down(void **state) {
    struct fixture *f = *state;
    journal_close(&f->journal);
    tierce_close(f->cache);
    unlinkat(f->folder, "invalidations", 0);
    close(f->folder);
    int result = rmdir(f->path);
    free(f);
    return result;
}

static int add(struct fixture *f, enum record_kind kind, const char *name, const char *data) {
    return journal_add(&f->journal, &(struct journal_record){kind, name, bytes_of(data)}, f->cache);
}

/* What a restart finds, as "K space id;" for each record, after "!" if it is damaged. */
static void expect_found(const struct fixture *f, const char *expected) {
    struct journal found;
    struct buffer text = {0};
    assert_int_equal(journal_open(&found, f->folder, LIMIT), TIERCE_OK);
    tierce__buffer_format(&text, "%s", found.damaged ? "!" : "");
    struct record_reader reader = {.file = &found.contents};
    for (struct journal_record r; records_next(&reader, &r);)
        tierce__buffer_format(&text, "%c %s %.*s;", r.kind, r.name, (int)r.data.size, r.data.data);
    assert_string_equal(text.data, expected);
    tierce__buffer_free(&text);
    journal_close(&found);
}

static void overwrite(const struct fixture *f, const struct buffer *contents, size_t size) {
    int fd = openat(f->folder, "invalidations", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(fd, contents->data, size), size);
    close(fd);
}

static void only_marked_records_are_dropped(void **state) {
    struct fixture *f = *state;
    add(f, RECORD_KEY, "a", "1");
    assert_int_equal(journal_commit(&f->journal), 0);
    journal_mark(&f->journal);
    add(f, RECORD_TAG, "", "t");
    assert_int_equal(journal_commit(&f->journal), 0);
    expect_found(f, "K a 1;T  t;");
    journal_drop_marked(&f->journal);
    assert_int_equal(journal_commit(&f->journal), 0);
    expect_found(f, "T  t;");
}

static void a_tail_torn_anywhere_costs_only_its_record(void **state) {
    struct fixture *f = *state;
    struct buffer *contents = &f->journal.contents;
    add(f, RECORD_KEY, "a", "1");
    size_t first = contents->size;
    add(f, RECORD_KEY, "b", "22");
    for (size_t size = first; size < contents->size; size++) {
        overwrite(f, contents, size);
        expect_found(f, "K a 1;");
    }
    memset(contents->data + first, 0, contents->size - first);
    overwrite(f, contents, contents->size);
    expect_found(f, "K a 1;");
}

static void any_flipped_bit_is_noticed(void **state) {
    struct fixture *f = *state;
    struct buffer *contents = &f->journal.contents;
    add(f, RECORD_KEY, "a", "1");
    size_t first = contents->size;
    add(f, RECORD_KEY, "b", "22");
    for (size_t bit = (size_t)RECORDS_HEADER_SIZE * 8; bit < first * 8; bit++) {
        unsigned char *byte = (unsigned char *)&contents->data[bit / 8];
        *byte ^= 1 << bit % 8;
        overwrite(f, contents, contents->size);
        expect_found(f, "!K b 22;");
        *byte ^= 1 << bit % 8;
    }
}

static void a_full_journal_becomes_clears(void **state) {
    struct fixture *f = *state;
    add(f, RECORD_TAG, "", "t");
    while (f->journal.contents.size < LIMIT)
        assert_int_equal(add(f, RECORD_KEY, "a", "1"), 0);
    journal_mark(&f->journal);
    assert_int_equal(add(f, RECORD_KEY, "b", "2"), 0);
    journal_drop_marked(&f->journal); /* its records can no longer be told from later ones */
    assert_int_equal(journal_commit(&f->journal), 0);
    expect_found(f, "C a ;C open ;K b 2;");
}

static void what_cannot_collapse_is_refused_until_redis_has_it(void **state) {
    struct fixture *f = *state;
    char module[16];
    for (int i = 0; f->journal.contents.size < LIMIT; i++) {
        snprintf(module, sizeof module, "m%d", i);
        assert_int_equal(add(f, RECORD_CLEAR, module, ""), 0);
    }
    assert_int_equal(add(f, RECORD_KEY, "a", "1"), EFBIG);
    journal_mark(&f->journal);
    journal_drop_marked(&f->journal);
    assert_int_equal(add(f, RECORD_KEY, "a", "1"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_marked_records_are_dropped, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_tail_torn_anywhere_costs_only_its_record, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(any_flipped_bit_is_noticed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_full_journal_becomes_clears, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_cannot_collapse_is_refused_until_redis_has_it, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
