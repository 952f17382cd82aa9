#ifndef TIERCE_THREAD_H
#define TIERCE_THREAD_H

#include <pthread.h>

/* Starts a thread that takes no signal, so that the host program's handlers run on its own. */
int tierce__thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
