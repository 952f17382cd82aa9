/* An intrusive circular list. A zeroed node is in no list; a head needs list_init. */
#ifndef TIERCE_LIST_H
#define TIERCE_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

struct list {
    struct list *next, *prev;
};

static inline void list_init(struct list *head) {
    head->next = head->prev = head;
}

static inline bool list_empty(const struct list *head) {
    return head->next == head;
}

static inline bool list_linked(const struct list *node) {
    return node->next != NULL;
}

/* Inserts before `head`, which may also be any node. */
static inline void list_append(struct list *head, struct list *node) {
    node->prev = head->prev;
    node->next = head;
    head->prev->next = node;
    head->prev = node;
}

static inline void list_remove(struct list *node) {
    if (!node->next)
        return;
    node->prev->next = node->next;
    node->next->prev = node->prev;
    node->next = node->prev = NULL;
}

static inline struct list *list_pop(struct list *head) {
    struct list *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->prev = head;
    first->next = first->prev = NULL;
    return first;
}

/* Moves every node of `from` to the end of `to`. */
static inline void list_splice(struct list *to, struct list *from) {
    if (list_empty(from))
        return;
    from->next->prev = to->prev;
    to->prev->next = from->next;
    from->prev->next = to;
    to->prev = from->prev;
    list_init(from);
}

/* Moves every node of `from` to the new list `to`. */
static inline void list_take(struct list *to, struct list *from) {
    list_init(to);
    list_splice(to, from);
}

static inline void *list_owner(const struct list *node, const struct list *head, size_t offset) {
    return node == head ? NULL : (char *)node - offset;
}

/* A loop over the structs in a list. Its body may remove the present one. */
#define LIST_EACH(type, each, head, member)                                                        \
    for (__typeof__(type) *(each) = list_owner((head)->next, head, offsetof(type, member)),        \
                          *each##_next = NULL;                                                     \
         (each) &&                                                                                 \
         (each##_next = list_owner((each)->member.next, head, offsetof(type, member)), true);      \
         (each) = each##_next)

#endif
