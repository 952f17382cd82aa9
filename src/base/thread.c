#include "base/thread.h"

#include <signal.h>
#include <string.h>

#include "base/error.h"
#include "base/list.h"
#include "tierce.h"

int tierce__thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                         void *argument) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    /* Blocking these would hide a loader's crash from the program's handler. */
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&all, faults[i]);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return tierce__fail(TIERCE_ESYSTEM, "cannot start a thread: %s", strerrordesc_np(error));
    pthread_setname_np(*thread, name);
    return TIERCE_OK;
}
