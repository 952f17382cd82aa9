/* A page of a space's ids. Redis names the keys of one primary, and this node judges their records,
 * since a void or expired one is still there. The cursor is that of Redis, times the number of
 * primaries, plus the index of the one that is being listed. Records that a clear or a tag has
 * voided are removed on the way. */
#include <fnmatch.h>

#include "base/value.h"
#include "core/write/private.h"

enum { LEAST_KEYS = 256, MOST_KEYS = 4096, LENGTH_SIZE = 2, REMOVAL_MS = 10000 };

struct candidate {
    struct request request;
    struct page *page;
    struct buffer bytes; /* its key, and then the head of its record */
    size_t key_size;
};

/* It outlives its listing while replies are due. */
struct page {
    struct expectation scan;
    struct listing *listing;
    struct route route;
    size_t index, primaries;
    size_t replies_due, count;
    uint64_t sync;
    struct candidate *candidates;
};

static void add_id(struct buffer *ids, struct bytes id) {
    buffer_le(ids, LENGTH_SIZE, id.size);
    buffer_append(ids, id.data, id.size);
}

bool tierce_list_next(const tierce_value *page, size_t *at, tierce_id *id) {
    if (*at + LENGTH_SIZE > page->size)
        return false;
    *id = (tierce_id){page->data + *at + LENGTH_SIZE, load_le(page->data + *at, LENGTH_SIZE)};
    *at += LENGTH_SIZE + id->size;
    return true;
}

static void conclude(struct listing *listing, struct buffer *ids) {
    value_empty(listing->ids);
    if (ids->failed || !tierce__value_assign(listing->ids, (struct bytes){ids->data, ids->size}))
        tierce__call_fail(&listing->call, TIERCE_ENOMEM, "out of memory for the ids");
    else
        tierce__call_end(&listing->call, TIERCE_OK);
    tierce__buffer_free(ids);
}

/* ---- Without Redis ---- */

struct visit {
    const struct listing *listing;
    struct buffer ids;
};

static void visit_entry(const struct entry *entry, void *user) {
    struct visit *visit = user;
    const tierce_space *space = visit->listing->space;
    struct copy copy = tierce__entry_copy(entry);
    char id[TIERCE_MAX_ID + 1];
    if (entry->space != space->index || copy.terms.absent ||
        copy.terms.expires_at <= core_now_ms(space->core) || tierce__copy_is_void(space, &copy))
        return;
    *(char *)mempcpy(id, entry->bytes, entry->id_len) = '\0';
    if (!fnmatch(visit->listing->pattern.data, id, 0))
        add_id(&visit->ids, (struct bytes){id, entry->id_len});
}

static void list_locally(struct listing *listing) {
    struct visit visit = {listing, {0}};
    listing->cursor = tierce__store_visit(listing->space->core->store, listing->cursor,
                                          listing->count, visit_entry, &visit);
    conclude(listing, &visit.ids);
}

/* ---- Through Redis ---- */

static void release_if_unused(struct page *page) {
    if (page->listing || page->replies_due)
        return;
    for (size_t i = 0; i < page->count; i++)
        tierce__buffer_free(&page->candidates[i].bytes);
    free(page->candidates);
    free(page);
}

static void fail(struct listing *listing, int result, const char *why) {
    tierce__call_fail(&listing->call, result, "%s cannot be listed: %s", listing->space->name, why);
}

static void on_timeout(struct timer *timer) {
    fail(CONTAINER_OF(timer, struct listing, call.timer), TIERCE_EREDIS,
         "Redis did not answer within redis_timeout");
}

static void allow_time(struct listing *listing) {
    struct core *core = listing->call.core;
    tierce__timer_set(&core->timers, &listing->call.timer, core_now(core) + core->hub.timeout);
}

static void count_reply(struct page *page) {
    if (!--page->replies_due && page->listing) {
        page->sync = tierce__route_sync(&page->route);
        allow_time(page->listing);
    }
    release_if_unused(page);
}

static void on_head(struct request *request, const redisReply *reply) {
    struct candidate *candidate = CONTAINER_OF(request, struct candidate, request);
    struct listing *listing = candidate->page->listing;
    buffer_append(&candidate->bytes, reply_bytes(reply).data, reply_bytes(reply).size);
    if (listing && reply_failed(reply))
        fail(listing, TIERCE_EREDIS, "Redis did not give a record");
    else if (listing && candidate->bytes.failed)
        fail(listing, TIERCE_ENOMEM, "out of memory");
    count_reply(candidate->page);
}

static int ask_for_head(struct page *page, struct bytes key) {
    const tierce_space *space = page->listing->space;
    if (key.size <= space->prefix_size || key.size > space->prefix_size + TIERCE_MAX_ID)
        return TIERCE_OK;
    struct route route = tierce__route(space->core, key);
    if (route.shard != page->route.shard) /* left behind by a change of the ring */
        return TIERCE_OK;
    struct candidate *candidate = &page->candidates[page->count++];
    buffer_append(&candidate->bytes, key.data, key.size);
    candidate->page = page;
    candidate->key_size = key.size;
    candidate->request = (struct request){.done = on_head,
                                          .class = REQUEST_SWAP,
                                          .key = {candidate->bytes.data, key.size},
                                          .slot = route.slot,
                                          .operation = "head",
                                          .check = bytes_of(""),
                                          .record = bytes_of("")};
    if (candidate->bytes.failed)
        return TIERCE_ENOMEM;
    if (route.reach != REACH_UP || !tierce__server_submit(route.server, &candidate->request))
        return TIERCE_EREDIS;
    page->replies_due++;
    return TIERCE_OK;
}

static int take_keys(struct page *page, const redisReply *reply) {
    uint64_t *cursor = &page->listing->cursor;
    if (reply_count(reply) != 2 || !reply->element[0]->str)
        return TIERCE_EREDIS;
    uint64_t next = strtoull(reply->element[0]->str, NULL, 10);
    if (!next)
        *cursor = (page->index + 1) % page->primaries;
    else if (__builtin_mul_overflow(next, page->primaries, cursor) ||
             __builtin_add_overflow(*cursor, page->index, cursor))
        return TIERCE_ETOOBIG;
    const redisReply *keys = reply->element[1];
    int result = TIERCE_OK;
    if (!(page->candidates = calloc(reply_count(keys) + 1, sizeof *page->candidates)))
        return TIERCE_ENOMEM;
    for (size_t i = 0; result == TIERCE_OK && i < reply_count(keys); i++)
        result = ask_for_head(page, reply_bytes(keys->element[i]));
    allow_time(page->listing);
    return result;
}

static void on_scan(struct expectation *scan, const redisReply *reply) {
    struct page *page = CONTAINER_OF(scan, struct page, scan);
    int result = page->listing ? take_keys(page, reply) : TIERCE_OK;
    if (result < 0)
        fail(page->listing, result,
             reply_is_error(reply, "NOPERM") ? "the user of Redis needs the right +scan"
             : reply_is_error(reply, "")     ? reply->str
                                             : tierce_result_text(result));
    count_reply(page);
}

static void send_scan(struct page *page) {
    const struct listing *listing = page->listing;
    const tierce_space *space = listing->space;
    struct link *link = &page->route.server->link;
    char escaped[2 * sizeof space->prefix], *end = escaped;
    for (size_t i = 0; i < space->prefix_size; i++) {
        if (strchr("*?[\\", space->prefix[i]))
            *end++ = '\\';
        *end++ = space->prefix[i];
    }
    resp_array(&link->out, 6);
    resp_text(&link->out, "SCAN");
    resp_number(&link->out, listing->cursor / page->primaries);
    resp_text(&link->out, "MATCH");
    resp_header(&link->out, '$', (size_t)(end - escaped) + listing->pattern.size);
    buffer_append(&link->out, escaped, (size_t)(end - escaped));
    buffer_append(&link->out, listing->pattern.data, listing->pattern.size);
    buffer_text(&link->out, "\r\n");
    resp_text(&link->out, "COUNT");
    resp_number(&link->out, listing->count);
    tierce__link_expect(link, &page->scan);
}

static void open_page(struct listing *listing) {
    struct core *core = listing->call.core;
    struct page page = {.scan.done = on_scan, .listing = listing, .replies_due = 1};
    page.primaries = tierce__route_to_primary(core, SIZE_MAX, &page.route);
    page.index = listing->cursor % page.primaries;
    tierce__route_to_primary(core, page.index, &page.route);
    if (page.route.reach == REACH_DOWN)
        fail(listing, TIERCE_EREDIS, "Redis is away");
    if (page.route.reach != REACH_UP || tierce__outboxes_hold(core, listing->writes_before))
        return;
    if (!(listing->page = malloc(sizeof page))) {
        fail(listing, TIERCE_ENOMEM, "out of memory");
        return;
    }
    *listing->page = page;
    send_scan(listing->page);
    allow_time(listing);
}

static void on_removed(struct request *request, const redisReply *reply) {
    (void)reply;
    count_reply(CONTAINER_OF(request, struct candidate, request)->page);
}

/* It is void for every node, so none needs to be told. */
static void remove_unless_changed(struct candidate *candidate, const struct route *route) {
    struct request *request = &candidate->request;
    struct buffer *bytes = &candidate->bytes;
    struct swap_check room;
    struct bytes check = tierce__swap_check(
        &room, server_latest_ms(route->server) + REMOVAL_MS,
        (struct bytes){bytes->data + candidate->key_size, bytes->size - candidate->key_size});
    bytes->size = candidate->key_size;
    buffer_append(bytes, check.data, check.size);
    *request = (struct request){
        .done = on_removed,
        .class = REQUEST_SWAP,
        .key = {bytes->data, candidate->key_size},
        .slot = route->slot,
        .operation = "swap",
        .check = {bytes->data + candidate->key_size, bytes->size - candidate->key_size},
        .record = bytes_of("")};
    candidate->page->replies_due += !bytes->failed && tierce__server_submit(route->server, request);
}

static void judge_page(struct listing *listing) {
    const struct page *page = listing->page;
    const tierce_space *space = listing->space;
    struct buffer ids = {0};
    for (struct candidate *each = page->candidates; each < page->candidates + page->count; each++) {
        struct bytes all = {each->bytes.data, each->bytes.size}, key = {all.data, each->key_size};
        struct route route = tierce__route(space->core, key);
        struct record record;
        if (route.reach != REACH_UP) {
            tierce__buffer_free(&ids);
            fail(listing, TIERCE_EREDIS, "Redis is away");
            return;
        }
        if (!tierce__record_read_head(&record, key, bytes_after(all, key.size)))
            continue;
        if (tierce__record_has_value(&route, space, &record))
            add_id(&ids, bytes_after(key, space->prefix_size));
        else if (!record.lease_token && tierce__record_is_ours(&route, space->schema, &record) &&
                 tierce__record_is_void(&route, space, &record))
            remove_unless_changed(each, &route);
    }
    conclude(listing, &ids);
}

static void advance(struct listing *listing) {
    const struct page *page = listing->page;
    if (listing->space->closed)
        fail(listing, TIERCE_ECLOSED, "it was closed");
    else if (!page)
        open_page(listing);
    else if (!page->replies_due && tierce__route_is_synced(&page->route, page->sync))
        judge_page(listing);
}

static void on_end(struct call *call, int result) {
    (void)result;
    struct listing *listing = CONTAINER_OF(call, struct listing, call);
    tierce__pending_set_free(listing->set);
    if (listing->page) {
        listing->page->listing = NULL;
        release_if_unused(listing->page);
    }
}

void tierce__listing_start(struct listing *listing, const struct write_order *order) {
    struct core *core = listing->call.core;
    listing->call.on_end = on_end;
    listing->space = order->space;
    listing->set = order->set;
    listing->pattern = (struct bytes){order->set->value, order->set->size};
    listing->cursor = *order->cursor;
    listing->count = order->count < LEAST_KEYS  ? LEAST_KEYS
                     : order->count > MOST_KEYS ? MOST_KEYS
                                                : order->count;
    listing->ids = order->result;
    listing->writes_before = tierce__log_write_count(core);
    if (!core->has_redis) {
        list_locally(listing);
        return;
    }
    tierce__call_wait(&listing->call, &core->listings, core->hub.timeout, on_timeout);
    advance(listing);
}

void tierce__listings_recheck(struct core *core) {
    LIST_EACH (struct listing, listing, &core->listings, call.node)
        advance(listing);
}

void tierce__listings_refuse(struct core *core) {
    LIST_EACH (struct listing, listing, &core->listings, call.node)
        fail(listing, TIERCE_ECLOSED, "the cache is closing");
}
