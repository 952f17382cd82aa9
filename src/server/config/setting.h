/* Reading one setting of each type. For the files of this folder. */
#ifndef TIERCE_SERVER_SETTING_H
#define TIERCE_SERVER_SETTING_H

#include <string.h>

#include "server/config/config.h"

/* Reads one key of a map into `target`. */
typedef int (*setting_reader)(struct config *config, const struct node *node, void *target);

static inline bool key_is(const struct node *node, const char *key) {
    return strcmp(node->key, key) == 0;
}

/* Sets the error to "file:line: key: message". */
int setting_fail(const struct config *config, const struct node *node, const char *message);
int setting_unknown(const struct config *config, const struct node *node);

int setting_map(struct config *config, const struct node *map, setting_reader read, void *target);
int setting_text(const struct config *config, const struct node *node, const char **text);
int setting_secret(const struct config *config, const struct node *node, const char **secret);
int setting_path(struct config *config, const struct node *node, const char **path);
int setting_count(const struct config *config, const struct node *node, int64_t most,
                  int64_t *count);
int setting_size(const struct config *config, const struct node *node, int64_t *bytes);

/* A list of texts, or one text. */
int setting_list(const struct config *config, const struct node *node, const struct node **items,
                 size_t *count);
int setting_addresses(struct config *config, const struct node *node, struct address_list *list);

/* An option from the library's table. */
int setting_option(const struct config *config, const struct node *node, tierce_scope scope,
                   const char *name, void *options);

/* An origin's `follow`, and a space's `changes`. */
int setting_follow(struct config *config, const struct node *node, struct config_follow *follow);
int setting_changes(struct config *config, const struct node *node, struct config_space *space);

/* Once all spaces are read: checks those two against each other, and sets `followed`. */
int settings_of_feeds(struct config *config);

/* The origins, defaults and spaces sections. */
int settings_of_spaces(struct config *config);

#endif
