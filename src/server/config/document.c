#include "server/config/document.h"

#include <fcntl.h>
#include <stdarg.h>
#include <yaml.h>

#include "base/error.h"
#include "server/config/variables.h"
#include "server/file.h"
#include "tierce.h"

enum { MAX_FILE = 4 << 20, MAX_DEPTH = 8, MAX_ITEMS = TIERCE_MAX_SPACES, MAX_ANCHORS = 256 };

#define MERGE_TAG "tag:yaml.org,2002:merge"

struct allocation {
    struct allocation *next;
    max_align_t bytes[];
};

struct reader {
    struct document *document;
    struct buffer source;
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    struct node anchors[MAX_ANCHORS];
    size_t anchor_count;
};

void *document_allocate(struct document *document, size_t size) {
    struct allocation *allocation = calloc(1, sizeof *allocation + size);
    if (!allocation) {
        tierce__out_of_memory();
        return NULL;
    }
    allocation->next = document->allocations;
    document->allocations = allocation;
    return allocation->bytes;
}

char *document_format(struct document *document, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = document_allocate(document, size);
    va_start(arguments, format);
    if (text)
        vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void document_free(struct document *document) {
    while (document->allocations) {
        struct allocation *next = document->allocations->next;
        free(document->allocations);
        document->allocations = next;
    }
}

int document_fail(const struct document *document, int line, const char *format, ...) {
    char message[ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* A long path would push the cause out of the message. */
    const char *path = strlen(document->path) > 100 ? basename(document->path) : document->path;
    return tierce__fail(TIERCE_EINVAL, "%s:%d: %s", path, line, message);
}

const struct node *node_find(const struct node *map, const char *key) {
    for (size_t i = 0; map && map->kind == NODE_MAP && i < map->count; i++)
        if (strcmp(map->items[i].key, key) == 0)
            return &map->items[i];
    return NULL;
}

bool node_equal(const struct node *a, const struct node *b) {
    if (!a || !b)
        return a == b;
    if (a->kind != b->kind || a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct node *item = &a->items[i];
        if (!node_equal(item, a->kind == NODE_MAP ? node_find(b, item->key) : &b->items[i]))
            return false;
    }
    return a->kind != NODE_TEXT || strcmp(a->verbatim, b->verbatim) == 0;
}

struct shown_key node_shown_key(const struct node *node) {
    struct shown_key shown;
    size_t size = strspn(node->key, NAME_CHARACTERS "-<");
    size = size < 40 ? size : 40;
    snprintf(shown.text, sizeof shown.text, "%.*s%s", (int)size, node->key,
             node->key[size] ? "..." : "");
    return shown;
}

static int syntax_error(const struct reader *reader) {
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return tierce__out_of_memory();
    if (parser->error == YAML_READER_ERROR) {
        int line = 1;
        for (size_t i = 0; i < parser->problem_offset && i < reader->source.size; i++)
            line += reader->source.data[i] == '\n';
        return document_fail(reader->document, line, "%s; save the file as UTF-8", parser->problem);
    }
    int line = (int)parser->problem_mark.line + 1;
    const struct buffer *source = &reader->source;
    const char *hint =
        memmem(source->data, source->size, "\n\t", 2)       ? "; indent with spaces, not tabs"
        : memmem(source->data, source->size, "\xC2\xA0", 2) ? "; the file has non-breaking spaces"
                                                            : "";
    if (!parser->context)
        return document_fail(reader->document, line, "%s%s", parser->problem, hint);
    return document_fail(reader->document, line, "%s (%s from line %d)%s", parser->problem,
                         parser->context, (int)parser->context_mark.line + 1, hint);
}

static int advance(struct reader *reader) {
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? TIERCE_OK : syntax_error(reader);
}

static int current_line(const struct reader *reader) {
    return (int)reader->event.start_mark.line + 1;
}

static int read_text(struct reader *reader, struct node *node) {
    const char *text = (const char *)reader->event.data.scalar.value;
    if (strlen(text) != reader->event.data.scalar.length)
        return document_fail(reader->document, node->line, "text cannot hold a NUL");
    if (!*text && reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
        return TIERCE_OK;
    struct buffer expanded = {0};
    bool ends_line = text[size_without_line_end(text)];
    /* After parsing, so that a variable's value is never read as YAML. */
    int result = variables_expand(text, &expanded);
    if (result == TIERCE_EINVAL)
        document_fail(reader->document, node->line, "%s", tierce_error());
    node->kind = NODE_TEXT;
    if (!result) {
        node->text = node->verbatim = document_format(reader->document, "%s", expanded.data);
        if (ends_line)
            node->text = document_format(reader->document, "%.*s",
                                         (int)size_without_line_end(expanded.data), expanded.data);
        result = node->text && node->verbatim ? TIERCE_OK : TIERCE_ENOMEM;
    }
    tierce__buffer_free(&expanded);
    return result;
}

static int read_node(struct reader *reader, struct node *node, int depth);

static bool is_merge(const struct node *item) {
    return strcmp(item->key, "<<") == 0;
}

static struct node map_of(const struct buffer *items) {
    return (struct node){NODE_MAP, .items = (const struct node *)items->data,
                         .count = items->size / sizeof(struct node)};
}

static void add_missing(struct buffer *items, const struct node *map) {
    for (size_t i = 0; i < map->count; i++) {
        struct node so_far = map_of(items);
        if (!is_merge(&map->items[i]) && !node_find(&so_far, map->items[i].key))
            buffer_append(items, &map->items[i], sizeof *map->items);
    }
}

/* Replaces each "<<" by the keys of the maps that it names. A map's own keys come first, and then
 * those of the map that was named earlier. */
static int merge(const struct reader *reader, struct buffer *items) {
    struct node own = map_of(items);
    if (!node_find(&own, "<<"))
        return TIERCE_OK;
    struct buffer merged = {0};
    add_missing(&merged, &own);
    int result = TIERCE_OK;
    for (const struct node *item = own.items; item < own.items + own.count && !result; item++) {
        const struct node *maps = item->kind == NODE_LIST ? item->items : item;
        size_t count = !is_merge(item) ? 0 : item->kind == NODE_LIST ? item->count : 1;
        for (size_t i = 0; i < count && !result; i++) {
            if (maps[i].kind == NODE_TEXT || maps[i].kind == NODE_LIST)
                result = document_fail(reader->document, item->line,
                                       "<< takes a map, as in \"<<: *name\", or a list of maps");
            else if (map_of(&merged).count + maps[i].count > MAX_ITEMS)
                result =
                    document_fail(reader->document, item->line, "more than %d entries", MAX_ITEMS);
            else
                add_missing(&merged, &maps[i]);
        }
    }
    tierce__buffer_free(items);
    *items = merged;
    return result;
}

static int read_item(struct reader *reader, const struct node *parent, struct node *item,
                     int depth) {
    if (parent->count == MAX_ITEMS)
        return document_fail(reader->document, current_line(reader), "more than %d entries",
                             MAX_ITEMS);
    if (parent->kind == NODE_LIST)
        return read_node(reader, item, depth);
    struct node key = {0};
    int result = read_node(reader, &key, depth);
    if (result)
        return result;
    if (key.kind != NODE_TEXT)
        return document_fail(reader->document, key.line, "a key must be text");
    item->key = key.text;
    const struct node *first = is_merge(item) ? NULL : node_find(parent, key.text);
    if (first)
        return document_fail(reader->document, key.line, "%s is already set on line %d",
                             node_shown_key(item).text, first->line);
    if ((result = advance(reader)) || (result = read_node(reader, item, depth)))
        return result;
    item->line = key.line;
    return TIERCE_OK;
}

static int read_items(struct reader *reader, struct node *node, int depth) {
    struct buffer items = {0};
    int result;
    while (!(result = advance(reader)) && reader->event.type != YAML_MAPPING_END_EVENT &&
           reader->event.type != YAML_SEQUENCE_END_EVENT) {
        struct node item = {.key = node->key};
        if ((result = read_item(reader, node, &item, depth + 1)))
            break;
        buffer_append(&items, &item, sizeof item);
        node->items = (struct node *)items.data;
        node->count = items.size / sizeof item;
    }
    if (!result && node->kind == NODE_MAP && !items.failed)
        result = merge(reader, &items);
    node->count = items.size / sizeof *node->items;
    struct node *kept =
        result || items.failed ? NULL : document_allocate(reader->document, items.size);
    if (kept && items.size)
        memcpy(kept, items.data, items.size);
    node->items = kept;
    tierce__buffer_free(&items);
    return kept || result ? result : tierce__out_of_memory();
}

static int read_alias(const struct reader *reader, struct node *node) {
    for (size_t i = reader->anchor_count; i--;) {
        if (strcmp(reader->anchors[i].key, (const char *)reader->event.data.alias.anchor) == 0) {
            const char *key = node->key;
            *node = reader->anchors[i];
            node->key = key;
            return TIERCE_OK;
        }
    }
    return document_fail(reader->document, node->line,
                         "no such anchor; put quotes around text that begins with *");
}

static int read_node(struct reader *reader, struct node *node, int depth) {
    const yaml_event_t *event = &reader->event;
    node->line = current_line(reader);
    if (depth > MAX_DEPTH)
        return document_fail(reader->document, node->line, "nested too deeply");
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, node);

    /* Scalars, lists and maps all begin with these two members. */
    const char *anchor = (const char *)event->data.scalar.anchor;
    const char *tag = (const char *)event->data.scalar.tag;
    if (tag && strcmp(tag, YAML_STR_TAG) != 0 && strcmp(tag, MERGE_TAG) != 0)
        return document_fail(reader->document, node->line,
                             "put quotes around text that begins with !");
    if (anchor && !(anchor = document_format(reader->document, "%s", anchor)))
        return TIERCE_ENOMEM;
    if (event->type != YAML_SCALAR_EVENT)
        node->kind = event->type == YAML_MAPPING_START_EVENT ? NODE_MAP : NODE_LIST;
    int result = node->kind ? read_items(reader, node, depth) : read_text(reader, node);
    if (result || !anchor)
        return result;
    if (reader->anchor_count == MAX_ANCHORS)
        return document_fail(reader->document, node->line, "more than %d anchors", MAX_ANCHORS);
    reader->anchors[reader->anchor_count] = *node;
    reader->anchors[reader->anchor_count++].key = anchor;
    return TIERCE_OK;
}

static int read_stream(struct reader *reader) {
    struct node *root = &reader->document->root;
    int result;
    while (!(result = advance(reader)) && reader->event.type != YAML_STREAM_END_EVENT) {
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct node node = {.key = "the file"};
        if ((result = advance(reader)) || (result = read_node(reader, &node, 0)))
            break;
        if (node.kind && root->kind)
            return document_fail(reader->document, node.line, "a second document; remove the ---");
        if (node.kind)
            *root = node;
    }
    return result;
}

int document_read(struct document *document, const char *path) {
    *document = (struct document){.root = {.key = "the file", .line = 1}};
    if (!(document->path = document_format(document, "%s", path)))
        return TIERCE_ENOMEM;
    struct reader reader = {.document = document};
    int error = file_read(AT_FDCWD, path, MAX_FILE, &reader.source);
    int result;
    if (error) {
        result = tierce__fail(TIERCE_ESYSTEM, "cannot read %s: %s", path, strerror(error));
    } else if (!yaml_parser_initialize(&reader.parser)) {
        result = tierce__out_of_memory();
    } else {
        yaml_parser_set_input_string(&reader.parser, (const unsigned char *)reader.source.data,
                                     reader.source.size);
        result = read_stream(&reader);
        yaml_event_delete(&reader.event);
        yaml_parser_delete(&reader.parser);
    }
    tierce__buffer_free(&reader.source);
    return result;
}
