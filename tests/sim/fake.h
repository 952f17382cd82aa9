/* A fake Redis: the primitive commands that Tierce and its scripts use, and Lua 5.1
 * to run the scripts as they are shipped. fake_test.c compares it with a real one. */
#ifndef TIERCE_FAKE_H
#define TIERCE_FAKE_H

#include "base/list.h"
#include "history.h"
#include "redis/replies.h"

struct command {
    const struct bytes *words;
    size_t count;
};

struct fake {
    struct map keys;
    struct list objects; /* oldest first */
    int64_t now_us;      /* its wall clock, which the owner sets */
    bool full, read_only;
    uint64_t appends; /* to any stream, which blocked readers wait for */

    struct interpreter *interpreter;
    uint64_t scripts_loaded; /* a bit for each of the interpreter's */
    bool script_wrote;

    void (*on_set)(struct fake *fake, struct bytes key, struct bytes value); /* may be NULL */
};

void fake_init(struct fake *fake, struct interpreter *interpreter);
void fake_flush(struct fake *fake);
void fake_copy(struct fake *to, const struct fake *from);

/* Appends the reply in RESP2. XREAD does not block: its nil is for the caller to hold back. */
void fake_run(struct fake *fake, struct command command, struct buffer *reply);

/* Removes one key, which `number` picks. */
void fake_evict(struct fake *fake, uint64_t number);

/* The bytes of a string, for a test to change; NULL if there is none. */
struct buffer *fake_string(struct fake *fake, struct bytes key);

static inline bool word_is(struct bytes word, const char *text) {
    return bytes_equal(word, bytes_of(text));
}

/* ---- scripts.c ---- */

/* One serves any number of fakes, and keeps each script compiled.
 * `removed`, unless it is NULL, is cut out of the scripts that have it. */
struct interpreter *interpreter_new(const char *removed);
void interpreter_free(struct interpreter *interpreter);
bool interpreter_has_cut(const struct interpreter *interpreter);

/* The text behind the first argument of EVAL or EVALSHA; empty for an unknown digest. */
struct bytes interpreter_text(const struct interpreter *interpreter, struct command command);

void fake_eval(struct fake *fake, struct command command, struct buffer *reply);

#endif
