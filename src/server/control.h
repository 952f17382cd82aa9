/* The socket behind `tierce reload`. Unlike SIGHUP, it tells the caller how the reload went. It is
 * found by the process id, since the config may be just what is broken. */
#ifndef TIERCE_SERVER_CONTROL_H
#define TIERCE_SERVER_CONTROL_H

#include <sys/types.h>

#include "base/buffer.h"

/* ---- The sidecar's side. A connection is the request. Both give a descriptor, or -1. ---- */

int control_listen(void);
/* Turns away all users but root and the sidecar's own, as the kernel does with a signal. */
int control_accept(int listener);
void control_answer(int caller, bool succeeded, const struct buffer *report); /* and closes it */

/* ---- The caller's side ---- */

/* Waits for the outcome. Fills in the report's lines, or fails with the cause. */
int control_reload(pid_t sidecar, struct buffer *report);

#endif
