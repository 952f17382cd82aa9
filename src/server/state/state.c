#include "server/state/state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "server/aliases.h"
#include "server/file.h"
#include "server/state/hot_keys.h"
#include "server/state/journal.h"

enum { JOURNAL_LIMIT = 8 << 20, TICK_MS = 1000, HOT_KEYS_EVERY_MS = 60000 };

struct state {
    const struct log *log;
    int folder;
    tierce *cache;
    tierce_queue *queue;
    struct worker_inbox mailbox;
    struct mail stop;
    pthread_t thread;
    bool running;

    /* The thread's own. */
    struct journal journal;
    struct list uncommitted; /* of state_entry */
    bool flushing, stopping;
    bool failing; /* the last commit failed */
};

static int64_t wall_ms(void) {
    return clock_read(CLOCK_REALTIME) / MILLISECOND;
}

static int open_folder(struct state *state, const char *path) {
    bool made = mkdir(path, 0700) == 0;
    if ((!made && errno != EEXIST) ||
        (state->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return tierce__fail(TIERCE_ESYSTEM, "%s", strerror(errno));
    if (flock(state->folder, LOCK_EX | LOCK_NB))
        return tierce__fail(TIERCE_ESYSTEM, "%s",
                            errno == EWOULDBLOCK ? "another sidecar uses it; each needs its own"
                                                 : strerror(errno));
    int parent = made ? openat(state->folder, "..", O_RDONLY | O_CLOEXEC) : -1;
    if (parent >= 0) {
        fsync(parent);
        close(parent);
    }
    return journal_open(&state->journal, state->folder, JOURNAL_LIMIT);
}

int state_open(struct state **opened, const char *folder, const struct log *log) {
    struct state *state = *opened = calloc(1, sizeof *state);
    if (!state)
        return tierce__out_of_memory();
    state->log = log;
    state->folder = state->journal.fd = -1;
    list_init(&state->uncommitted);
    int result = open_folder(state, folder);
    if (result)
        return tierce__fail(result, "state_dir: %s: %s", folder, tierce_error());
    return mailbox_open(&state->mailbox);
}

/* ---- The thread ---- */

static void on_flushed(const tierce_reply *reply, void *user) {
    struct state *state = user;
    state->flushing = false;
    if (reply->result != TIERCE_OK)
        return;
    journal_drop_marked(&state->journal);
    if (journal_empty(&state->journal))
        log_line(state->log, TIERCE_LOG_INFO, "Redis has every invalidation from state_dir");
}

/* An entry is in the cache's outbox before it comes here, so a later flush covers it. */
static void watch_delivery(struct state *state) {
    if (state->flushing || journal_empty(&state->journal))
        return;
    journal_mark(&state->journal);
    tierce_async async = {state->queue, on_flushed, .user = state};
    int result = tierce_flush_async(state->cache, &async);
    state->flushing = true;
    if (result != TIERCE_PENDING)
        on_flushed(&(tierce_reply){.result = result}, state);
}

static void on_entry(struct mail *mail) {
    struct state_entry *entry = CONTAINER_OF(mail, struct state_entry, mail);
    struct state *state = entry->state;
    if (journal_empty(&state->journal))
        log_line(state->log, TIERCE_LOG_WARNING, "keeping invalidations in state_dir for Redis");
    entry->error = journal_add(&state->journal, &entry->record, state->cache);
    list_append(&state->uncommitted, &mail->link);
}

static void commit(struct state *state) {
    int error = journal_commit(&state->journal);
    if (error && !state->failing)
        log_line(state->log, TIERCE_LOG_ERROR, "cannot write to state_dir: %s", strerror(error));
    else if (!error && state->failing)
        log_line(state->log, TIERCE_LOG_INFO, "state_dir takes writes again");
    state->failing = error != 0;
    for (struct list *link; (link = list_pop(&state->uncommitted));) {
        struct state_entry *entry = CONTAINER_OF(link, struct state_entry, mail.link);
        entry->error = entry->error ? entry->error : error;
        mailbox_post(entry->reply_to, &entry->mail, entry->saved);
    }
}

static void save_hot_keys(const struct state *state) {
    int error = hot_keys_save(state->folder, state->cache);
    if (error)
        log_line(state->log, TIERCE_LOG_WARNING, "cannot save the hot keys: %s", strerror(error));
}

static void *run(void *argument) {
    struct state *state = argument;
    struct pollfd watched[] = {{state->mailbox.fd, .events = POLLIN},
                               {tierce_queue_fd(state->queue), .events = POLLIN}};
    int64_t save_at = clock_now() + from_ms(HOT_KEYS_EVERY_MS);
    while (!state->stopping) {
        watch_delivery(state);
        tierce_poll(state->queue);
        commit(state);
        poll(watched, COUNT_OF(watched), TICK_MS);
        mailbox_deliver(&state->mailbox);
        if (state->stopping || clock_now() >= save_at) {
            save_hot_keys(state);
            save_at = clock_now() + from_ms(HOT_KEYS_EVERY_MS);
        }
    }
    return NULL;
}

void state_save(struct state *state, struct state_entry *entry) {
    entry->state = state;
    mailbox_post(&state->mailbox, &entry->mail, on_entry);
}

/* ---- The mode ---- */

int state_set_mode(struct state *state, tierce_mode mode, int64_t for_ms) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    int result;
    if ((result = tierce_set_mode(state->cache, mode, for_ms)) ||
        (result = tierce_stats(state->cache, &stats)))
        return result;
    char end[DECIMAL_SIZE + 1];
    snprintf(end, sizeof end, "%" PRIu64, (uint64_t)wall_ms() + stats.mode_left_ms);
    struct buffer file = {0};
    records_begin(&file);
    if (mode != TIERCE_MODE_NORMAL)
        records_add(&file,
                    &(struct journal_record){RECORD_MODE, tierce_mode_name(mode), bytes_of(end)});
    int error = file_replace(state->folder, "mode", &file, NULL);
    tierce__buffer_free(&file);
    if (error)
        return tierce__fail(TIERCE_ESYSTEM, "the mode is set, but a restart will lose it: %s",
                            strerror(error));
    return TIERCE_OK;
}

static int restore_mode(const struct state *state) {
    struct buffer file = {0};
    int result = records_load(state->folder, "mode", &file);
    struct journal_record record;
    int64_t end = 0;
    if (!result && records_next(&(struct record_reader){.file = &file}, &record))
        bytes_to_range(record.data, 0, INT64_MAX, &end);
    int64_t left_ms = end - wall_ms();
    for (tierce_mode mode = 0; end && left_ms > 0 && tierce_mode_name(mode); mode++)
        if (strcmp(record.name, tierce_mode_name(mode)) == 0)
            result = tierce_set_mode(state->cache, mode, left_ms);
    tierce__buffer_free(&file);
    return result;
}

/* ---- Starting and stopping ---- */

static void on_repeated(const tierce_reply *reply, void *user) {
    (void)reply, (void)user;
}

static void repeat_alias(struct bytes alias, void *user) {
    const struct state *state = user;
    tierce_invalidate_key_async(state->cache, alias.data, alias.size,
                                &(tierce_async){state->queue, .callback = on_repeated});
}

static int repeat(struct state *state, const struct catalog *catalog,
                  const struct journal_record *record, const char **last_cleared) {
    tierce_async async = {state->queue, .callback = on_repeated};
    const struct served_space *route = catalog_space(catalog, bytes_of(record->name));
    if (record->kind == RECORD_TAG)
        return tierce_invalidate_tag_async(state->cache, record->data.data, record->data.size,
                                           &async);
    if (record->kind == RECORD_PREFIX && route && record->data.size) {
        struct key_text prefix;
        key_write(&prefix, route->name, record->data);
        int result = tierce_invalidate_prefix_async(state->cache, prefix.text, prefix.size, &async);
        if (result != TIERCE_EINVAL)
            return result;
    }
    if (record->kind == RECORD_KEY && route && route_is_bare(route) == !record->data.size) {
        aliases_visit(catalog, route, record->data, repeat_alias, state);
        return tierce_invalidate_async(route->space, record->data.data, record->data.size, &async);
    }
    /* A clear, or what fits no space of this config, which other nodes may still serve. */
    if (strcmp(record->name, *last_cleared) == 0)
        return TIERCE_OK;
    *last_cleared = record->name;
    return route ? tierce_clear_async(route->space, &async)
                 : tierce_clear_module_async(state->cache, record->name, &async);
}

static int repeat_all(struct state *state, const struct catalog *catalog) {
    struct journal *journal = &state->journal;
    if (journal->damaged) {
        log_line(state->log, TIERCE_LOG_WARNING,
                 "the invalidations in state_dir are damaged, so every space is cleared");
        journal_clear_spaces(&journal->contents, state->cache);
    }
    int error = journal_commit(journal);
    if (error)
        return tierce__fail(TIERCE_ESYSTEM, "state_dir: cannot write to it: %s", strerror(error));
    struct record_reader reader = {.file = &journal->contents};
    const char *last_cleared = "";
    size_t count = 0;
    for (struct journal_record record; records_next(&reader, &record); count++) {
        int result = repeat(state, catalog, &record, &last_cleared);
        if (result < 0)
            return tierce__fail(result, "state_dir: cannot repeat an invalidation: %s",
                                tierce_error());
    }
    if (count)
        log_line(state->log, TIERCE_LOG_INFO, "repeating %zu invalidations from state_dir", count);
    return TIERCE_OK;
}

int state_start(struct state *state, tierce *cache, const struct catalog *catalog) {
    state->cache = cache;
    int result;
    if ((result = tierce_queue_open(&state->queue, cache)) || (result = repeat_all(state, catalog)))
        return result;
    if (restore_mode(state))
        log_line(state->log, TIERCE_LOG_WARNING, "state_dir: %s", tierce_error());
    size_t warmed;
    if (hot_keys_warm(state->folder, catalog, &warmed))
        log_line(state->log, TIERCE_LOG_WARNING, "state_dir: %s", tierce_error());
    else if (warmed)
        log_line(state->log, TIERCE_LOG_INFO, "warming %zu hot keys", warmed);
    result = tierce__thread_start(&state->thread, "tierce-state", run, state);
    state->running = result == TIERCE_OK;
    return result;
}

static void on_stop(struct mail *mail) {
    CONTAINER_OF(mail, struct state, stop)->stopping = true;
}

void state_stop(struct state *state) {
    if (state->running) {
        mailbox_post(&state->mailbox, &state->stop, on_stop);
        pthread_join(state->thread, NULL);
    }
    if (state->queue)
        tierce_queue_close(state->queue);
}

void state_close(struct state *state, bool delivered) {
    if (state->running && delivered) {
        journal_mark(&state->journal);
        journal_drop_marked(&state->journal);
        commit(state);
    }
    journal_close(&state->journal);
    mailbox_close(&state->mailbox);
    if (state->folder >= 0)
        close(state->folder);
    free(state);
}
