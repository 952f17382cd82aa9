/* What the admin port says of the feeds. */
#ifndef TIERCE_SERVER_ADMIN_FOLLOWING_H
#define TIERCE_SERVER_ADMIN_FOLLOWING_H

#include <jansson.h>

#include "base/buffer.h"
#include "server/feeds.h"

/* A list with an object for each. NULL without memory. */
json_t *describe_feeds(struct feeds *feeds);

void write_feed_metrics(struct buffer *text, struct feeds *feeds);

#endif
