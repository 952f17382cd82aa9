/* Writing the forms of RESP2 and RESP3 that only replies have. */
#ifndef TIERCE_SERVER_REPLY_H
#define TIERCE_SERVER_REPLY_H

#include "base/resp.h"
#include "server/text.h"

void reply_status(struct buffer *out, const char *status);
void reply_integer(struct buffer *out, int64_t number);
void reply_nil(struct buffer *out, bool resp3);
void reply_map(struct buffer *out, bool resp3, size_t pairs);

/* An array of bulk strings, which is also the form of a request. */
void reply_words(struct buffer *out, const struct bytes *words, size_t count);

/* The text begins with the error's code. Whatever it holds, the reply is one line. */
void reply_error(struct buffer *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
