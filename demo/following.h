/* examples/shop on PostgreSQL, where plain SQL reaches two sidecars and nobody sends a DEL. */
#ifndef TIERCE_DEMO_FOLLOWING_H
#define TIERCE_DEMO_FOLLOWING_H

#include <stdbool.h>

/* With `stay` it goes on until it is killed. A failure sets tierce_error. */
bool following_show(const char *folder, bool stay);

#endif
