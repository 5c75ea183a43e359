#include "util/threads.h"

#include "util/util.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

pthread_t thread_start(void *(*run)(void *user), void *user)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    allocated(pthread_create(&thread, NULL, run, user) == 0 ? &thread : NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}

int bell_new(void)
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void bell_ring(int bell)
{
    eventfd_write(bell, 1);
}

void bell_wait(int bell, int timeout_ms)
{
    if (timeout_ms) poll(&(struct pollfd){.fd = bell, .events = POLLIN}, 1, timeout_ms);
    eventfd_read(bell, &(eventfd_t){0});
}
