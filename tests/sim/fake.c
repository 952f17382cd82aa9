#include "fake.h"

#include "base/clock.h"
#include "base/hash.h"

enum type { STRING, HASH, STREAM };

/* A hash's field and its value, or a stream's entry and its fields in RESP. */
struct part {
    uint64_t id;
    struct buffer name, value;
};

struct object {
    struct map_node node;
    struct list by_age;
    enum type type;
    struct buffer key, string;
    ARRAY(struct part) parts;
    uint64_t last_id;
    int64_t expires_at_ms;
};

/* A command's first key is looked up before it runs. */
struct turn {
    struct fake *fake;
    const struct bytes *words;
    size_t count;
    struct object *object;
    struct buffer *out;
};

static struct bytes bytes_in(const struct buffer *buffer) {
    return (struct bytes){buffer->data, buffer->size};
}

static void assign(struct buffer *buffer, struct bytes bytes) {
    buffer->size = 0;
    buffer_append(buffer, bytes.data, bytes.size);
}

static uint64_t number_in(struct bytes word) {
    uint64_t number;
    bytes_to_number(word, &number);
    return number;
}

static struct object *object_at(const struct list *node) {
    return CONTAINER_OF(node, struct object, by_age);
}

static void drop_parts(struct object *object, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(object->parts.at[i].name.data);
        free(object->parts.at[i].value.data);
    }
    object->parts.count -= count;
    if (count)
        memmove(object->parts.at, object->parts.at + count,
                object->parts.count * sizeof(struct part));
}

static void drop(struct fake *fake, struct object *object) {
    tierce__map_remove(&fake->keys, &object->node);
    list_remove(&object->by_age);
    drop_parts(object, object->parts.count);
    free(object->parts.at);
    free(object->key.data);
    free(object->string.data);
    free(object);
}

static struct object *find(struct fake *fake, struct bytes key) {
    struct map_node *node = map_first(&fake->keys, hash_bytes(key.data, key.size, 0));
    struct object *object = node ? CONTAINER_OF(node, struct object, node) : NULL;
    if (!object || fake->now_us / 1000 <= object->expires_at_ms)
        return object;
    drop(fake, object);
    return NULL;
}

static struct object *create(struct fake *fake, struct bytes key, enum type type) {
    struct object *object = must(malloc(sizeof *object));
    *object = (struct object){.type = type, .expires_at_ms = NEVER};
    assign(&object->key, key);
    tierce__map_add(&fake->keys, &object->node, hash_bytes(key.data, key.size, 0));
    list_append(&fake->objects, &object->by_age);
    return object;
}

static struct part *add_part(struct object *object, uint64_t id, struct bytes name) {
    struct part *part = PUSH(object->parts);
    *part = (struct part){.id = id};
    assign(&part->name, name);
    return part;
}

void fake_init(struct fake *fake, struct interpreter *interpreter) {
    *fake = (struct fake){.interpreter = interpreter};
    list_init(&fake->objects);
}

void fake_flush(struct fake *fake) {
    for (struct list *node; (node = list_pop(&fake->objects));)
        drop(fake, object_at(node));
    tierce__map_free(&fake->keys, NULL);
}

void fake_copy(struct fake *to, const struct fake *from) {
    fake_flush(to);
    for (const struct list *node = from->objects.next; node != &from->objects; node = node->next) {
        const struct object *old = object_at(node);
        struct object *copy = create(to, bytes_in(&old->key), old->type);
        copy->last_id = old->last_id;
        copy->expires_at_ms = old->expires_at_ms;
        assign(&copy->string, bytes_in(&old->string));
        for (size_t i = 0; i < old->parts.count; i++) {
            const struct part *part = &old->parts.at[i];
            assign(&add_part(copy, part->id, bytes_in(&part->name))->value, bytes_in(&part->value));
        }
    }
}

void fake_evict(struct fake *fake, uint64_t number) {
    if (!fake->keys.count)
        return;
    struct list *node = fake->objects.next;
    for (number %= fake->keys.count; number; number--)
        node = node->next;
    drop(fake, object_at(node));
}

struct buffer *fake_string(struct fake *fake, struct bytes key) {
    struct object *object = find(fake, key);
    return object && object->type == STRING ? &object->string : NULL;
}

/* ---- Keys and strings ---- */

static void bulk_or_nil(struct buffer *out, const struct buffer *value) {
    if (value)
        resp_bytes(out, bytes_in(value));
    else
        buffer_text(out, "$-1\r\n");
}

static void run_mget(struct turn *turn) {
    resp_array(turn->out, turn->count - 1);
    for (size_t i = 1; i < turn->count; i++)
        bulk_or_nil(turn->out, fake_string(turn->fake, turn->words[i]));
}

static void run_del(struct turn *turn) {
    size_t count = 0;
    for (size_t i = 1; i < turn->count; i++) {
        struct object *object = find(turn->fake, turn->words[i]);
        count += object != NULL;
        if (object)
            drop(turn->fake, object);
    }
    resp_header(turn->out, ':', count);
}

static void run_exists(struct turn *turn) {
    size_t count = 0;
    for (size_t i = 1; i < turn->count; i++)
        count += find(turn->fake, turn->words[i]) != NULL;
    resp_header(turn->out, ':', count);
}

static void run_rename(struct turn *turn) {
    struct fake *fake = turn->fake;
    struct object *object = turn->object, *replaced = find(fake, turn->words[2]);
    if (!object) {
        buffer_text(turn->out, "-ERR no such key\r\n");
        return;
    }
    if (replaced && replaced != object)
        drop(fake, replaced);
    tierce__map_remove(&fake->keys, &object->node);
    assign(&object->key, turn->words[2]);
    tierce__map_add(&fake->keys, &object->node, hash_bytes(object->key.data, object->key.size, 0));
    buffer_text(turn->out, "+OK\r\n");
    if (fake->on_set)
        fake->on_set(fake, turn->words[2], bytes_in(&object->string));
}

static bool is_lifetime(const struct turn *turn, struct bytes word, uint64_t *ms) {
    if (bytes_to_number(word, ms) && *ms)
        return true;
    buffer_text(turn->out, "-ERR invalid expire time\r\n");
    return false;
}

/* SET key value PX ms [NX [GET]] */
static void run_set(struct turn *turn) {
    struct fake *fake = turn->fake;
    uint64_t ms;
    if (!is_lifetime(turn, turn->words[4], &ms))
        return;
    bool gets = turn->count > 6;
    if (turn->object && gets && turn->object->type != STRING) {
        buffer_text(turn->out,
                    "-WRONGTYPE Operation against a key holding the wrong kind of value\r\n");
        return;
    }
    if (turn->object && turn->count > 5) {
        bulk_or_nil(turn->out, gets ? &turn->object->string : NULL);
        return;
    }
    if (turn->object)
        drop(fake, turn->object);
    struct object *object = create(fake, turn->words[1], STRING);
    assign(&object->string, turn->words[2]);
    object->expires_at_ms = fake->now_us / 1000 + (int64_t)ms;
    buffer_text(turn->out, gets ? "$-1\r\n" : "+OK\r\n");
    if (fake->on_set)
        fake->on_set(fake, turn->words[1], turn->words[2]);
}

/* PEXPIRE key ms [GT|XX] */
static void run_pexpire(struct turn *turn) {
    int64_t at = turn->fake->now_us / 1000 + (int64_t)number_in(turn->words[2]);
    bool later =
        turn->object && (turn->count == 3                ? true
                         : word_is(turn->words[3], "XX") ? turn->object->expires_at_ms != NEVER
                                                         : at > turn->object->expires_at_ms);
    if (later)
        turn->object->expires_at_ms = at;
    resp_header(turn->out, ':', later);
}

static void run_getrange(struct turn *turn) {
    struct bytes all = turn->object ? bytes_in(&turn->object->string) : bytes_of("");
    if (!word_is(turn->words[3], "-1"))
        all.size = (size_t)min_i64((int64_t)all.size, (int64_t)number_in(turn->words[3]) + 1);
    size_t first = number_in(turn->words[2]);
    resp_bytes(turn->out, first < all.size ? bytes_after(all, first) : bytes_of(""));
}

static void run_setrange(struct turn *turn) {
    struct buffer *string = &turn->object->string;
    size_t offset = number_in(turn->words[2]);
    while (string->size < offset + turn->words[3].size)
        buffer_byte(string, 0);
    memcpy(string->data + offset, turn->words[3].data, turn->words[3].size);
    resp_header(turn->out, ':', string->size);
}

static void run_time(struct turn *turn) {
    resp_array(turn->out, 2);
    resp_number(turn->out, (uint64_t)turn->fake->now_us / 1000000);
    resp_number(turn->out, (uint64_t)turn->fake->now_us % 1000000);
}

/* ---- Hashes ---- */

static size_t part_count(const struct object *object) {
    return object ? object->parts.count : 0;
}

static struct buffer *field(const struct object *hash, struct bytes name) {
    for (size_t i = 0; i < part_count(hash); i++)
        if (bytes_equal(bytes_in(&hash->parts.at[i].name), name))
            return &hash->parts.at[i].value;
    return NULL;
}

static void run_hmget(struct turn *turn) {
    resp_array(turn->out, turn->count - 2);
    for (size_t i = 2; i < turn->count; i++)
        bulk_or_nil(turn->out, field(turn->object, turn->words[i]));
}

static void run_hset(struct turn *turn) {
    size_t before = turn->object->parts.count;
    for (size_t i = 2; i + 1 < turn->count; i += 2) {
        struct buffer *value = field(turn->object, turn->words[i]);
        assign(value ? value : &add_part(turn->object, 0, turn->words[i])->value,
               turn->words[i + 1]);
    }
    resp_header(turn->out, ':', turn->object->parts.count - before);
}

static void run_hgetall(struct turn *turn) {
    resp_array(turn->out, 2 * part_count(turn->object));
    for (size_t i = 0; i < part_count(turn->object); i++) {
        resp_bytes(turn->out, bytes_in(&turn->object->parts.at[i].name));
        resp_bytes(turn->out, bytes_in(&turn->object->parts.at[i].value));
    }
}

/* ---- Streams, whose ids all end in -0 ---- */

/* The index of the first entry from `id` on. */
static size_t entry_from(const struct object *stream, uint64_t id) {
    size_t index = part_count(stream);
    while (index && stream->parts.at[index - 1].id >= id)
        index--;
    return index;
}

static void write_entry(struct buffer *out, const struct part *entry) {
    resp_array(out, 2);
    resp_bytes(out, bytes_in(&entry->name));
    buffer_append(out, entry->value.data, entry->value.size);
}

/* XADD key MINID ~ least id field value... */
static void run_xadd(struct turn *turn) {
    struct object *stream = turn->object;
    uint64_t id = number_in(turn->words[5]);
    if (id <= stream->last_id) {
        buffer_text(turn->out, "-ERR The ID is equal or smaller than the target stream top\r\n");
        return;
    }
    struct part *entry = add_part(stream, stream->last_id = id, turn->words[5]);
    buffer_text(&entry->name, "-0");
    turn->fake->appends++;
    resp_array(&entry->value, turn->count - 6);
    for (size_t i = 6; i < turn->count; i++)
        resp_bytes(&entry->value, turn->words[i]);
    resp_bytes(turn->out, bytes_in(&entry->name));
    drop_parts(stream, entry_from(stream, number_in(turn->words[4])));
}

/* XRANGE key first last [COUNT n], or XREVRANGE with its ends swapped. */
static void run_range(struct turn *turn) {
    bool reversed = word_is(turn->words[0], "XREVRANGE");
    struct bytes last = turn->words[3 - reversed];
    size_t from = entry_from(turn->object, number_in(turn->words[2 + reversed]));
    size_t to = entry_from(turn->object, word_is(last, "+") ? UINT64_MAX : number_in(last) + 1);
    size_t count = to > from ? to - from : 0;
    if (turn->count == 6 && number_in(turn->words[5]) < count)
        count = number_in(turn->words[5]);
    resp_array(turn->out, count);
    for (size_t i = 0; i < count; i++)
        write_entry(turn->out, &turn->object->parts.at[reversed ? to - 1 - i : from + i]);
}

/* XREAD COUNT n BLOCK ms STREAMS key id */
static void run_xread(struct turn *turn) {
    const struct object *stream = find(turn->fake, turn->words[6]);
    size_t next = entry_from(stream, number_in(turn->words[7]) + 1);
    if (next == part_count(stream)) {
        buffer_text(turn->out, "*-1\r\n");
        return;
    }
    buffer_text(turn->out, "*1\r\n*2\r\n");
    resp_bytes(turn->out, turn->words[6]);
    size_t count =
        (size_t)min_i64((int64_t)(part_count(stream) - next), (int64_t)number_in(turn->words[2]));
    resp_array(turn->out, count);
    for (size_t i = 0; i < count; i++)
        write_entry(turn->out, &stream->parts.at[next + i]);
}

/* ---- Commands ---- */

enum { KEYED = 1, TYPED = 2 | KEYED, WRITES = 4, GROWS = 8 | WRITES, CREATES = 16 | GROWS | TYPED };

static bool has(unsigned flags, unsigned flag) {
    return (flags & flag) == flag;
}

static const struct form {
    const char *name;
    void (*run)(struct turn *turn);
    size_t least_words;
    unsigned flags;
    enum type type;
} forms[] = {
    {"DEL", run_del, 2, WRITES, STRING},
    {"TIME", run_time, 1, 0, STRING},
    {"HMGET", run_hmget, 3, TYPED, HASH},
    {"EXISTS", run_exists, 2, 0, STRING},
    {"RENAME", run_rename, 3, KEYED | WRITES, STRING},
    {"XRANGE", run_range, 4, TYPED, STREAM},
    {"XREAD", run_xread, 8, 0, STREAM},
    {"MGET", run_mget, 2, 0, STRING},
    {"GETRANGE", run_getrange, 4, TYPED, STRING},
    {"SET", run_set, 5, KEYED | GROWS, STRING},
    {"HSET", run_hset, 4, CREATES, HASH},
    {"XADD", run_xadd, 8, CREATES, STREAM},
    {"SETRANGE", run_setrange, 4, CREATES, STRING},
    {"PEXPIRE", run_pexpire, 3, KEYED | WRITES, STRING},
    {"HGETALL", run_hgetall, 2, TYPED, HASH},
    {"XREVRANGE", run_range, 4, TYPED, STREAM},
};

static const char *refusal(struct turn *turn, const struct form *form) {
    struct fake *fake = turn->fake;
    if (has(form->flags, WRITES) && fake->read_only)
        return "-READONLY You can't write against a read only replica.\r\n";
    if (has(form->flags, GROWS) && fake->full && !fake->script_wrote)
        return "-OOM command not allowed when used memory > 'maxmemory'.\r\n";
    fake->script_wrote |= has(form->flags, WRITES);
    if (has(form->flags, KEYED))
        turn->object = find(fake, turn->words[1]);
    if (has(form->flags, TYPED) && turn->object && turn->object->type != form->type)
        return "-WRONGTYPE Operation against a key holding the wrong kind of value\r\n";
    if (has(form->flags, CREATES) && !turn->object)
        turn->object = create(fake, turn->words[1], form->type);
    return NULL;
}

void fake_run(struct fake *fake, struct command command, struct buffer *reply) {
    struct bytes name = command.words[0];
    if (bytes_start_with(name, bytes_of("EVAL"))) {
        fake_eval(fake, command, reply);
        return;
    }
    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        if (name.data[0] != form->name[0] || !word_is(name, form->name) ||
            command.count < form->least_words)
            continue;
        struct turn turn = {fake, command.words, command.count, NULL, reply};
        const char *error = refusal(&turn, form);
        if (error)
            buffer_text(reply, error);
        else
            form->run(&turn);
        return;
    }
    /* An error reply would pass for a fault of Redis, and hide what the fake lacks. */
    fprintf(stderr, "the fake Redis has no command %.*s of %zu words\n", (int)name.size, name.data,
            command.count);
    abort();
}
