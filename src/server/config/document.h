/* A YAML file as a tree whose nodes know their lines, with ${VARIABLES} filled in and merge keys
 * resolved. */
#ifndef TIERCE_SERVER_DOCUMENT_H
#define TIERCE_SERVER_DOCUMENT_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum node_kind { NODE_EMPTY, NODE_TEXT, NODE_LIST, NODE_MAP };

struct node {
    enum node_kind kind;
    int line;             /* in a map, the key's */
    const char *key;      /* an item of a list has the list's */
    const char *text;     /* NODE_TEXT, without one final line end */
    const char *verbatim; /* the same, with a line end that the file itself gives it */
    const struct node *items;
    size_t count;
};

struct document {
    const char *path;
    struct node root;
    struct allocation *allocations;
};

/* Free the document even if this fails. */
int document_read(struct document *document, const char *path);
void document_free(struct document *document);

/* Both last as long as the document. Without memory they set the error and return NULL. */
void *document_allocate(struct document *document, size_t size);
char *document_format(struct document *document, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Sets the error to "file:line: message", and returns TIERCE_EINVAL. */
int document_fail(const struct document *document, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* `map` may be NULL. */
const struct node *node_find(const struct node *map, const char *key);

/* A top-level key such as "x-common" only holds anchors for the others. */
static inline bool node_is_extension(const struct node *node) {
    return strncmp(node->key, "x-", 2) == 0 || *node->key == '.';
}

/* Compares contents, not lines. Either may be NULL. */
bool node_equal(const struct node *a, const struct node *b);

/* The key, cut where a mistyped line may have run it into a secret. */
struct shown_key {
    char text[48];
} node_shown_key(const struct node *node);

#endif
