#include "serve/http/deadlines.h"

#include "util/threads.h"
#include "util/util.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

enum { LOOK_MS = 500 };

struct deadline {
    LIST_ENTRY(deadline) links;
    deadlines *all;
    int socket;
    _Atomic double due_at;
};

struct deadlines {
    pthread_mutex_t lock; /* Of the list. While it is held, every socket there is still open. */
    LIST_HEAD(, deadline) list;
    int last_bell;
    pthread_t watcher;
};

/* A connection's own thread then finds the socket ended, and cleans up. */
static void *watch(void *user)
{
    deadlines *all = user;
    while (poll(&(struct pollfd){.fd = all->last_bell, .events = POLLIN}, 1, LOOK_MS) <= 0) {
        double now = clock_seconds();
        pthread_mutex_lock(&all->lock);
        for (const deadline *d = LIST_FIRST(&all->list); d; d = LIST_NEXT(d, links))
            if (now > d->due_at) shutdown(d->socket, SHUT_RDWR);
        pthread_mutex_unlock(&all->lock);
    }
    return NULL;
}

deadlines *deadlines_start(int last_bell)
{
    deadlines *all = zeroed(1, sizeof *all);
    pthread_mutex_init(&all->lock, NULL);
    all->last_bell = last_bell;
    all->watcher = thread_start(watch, all);
    return all;
}

void deadlines_free(deadlines *all)
{
    if (!all) return;
    pthread_join(all->watcher, NULL);
    pthread_mutex_destroy(&all->lock);
    free(all);
}

deadline *deadline_add(deadlines *all, int socket, double due_at)
{
    deadline *d = zeroed(1, sizeof *d);
    *d = (deadline){.all = all, .socket = socket, .due_at = due_at};
    pthread_mutex_lock(&all->lock);
    LIST_INSERT_HEAD(&all->list, d, links);
    pthread_mutex_unlock(&all->lock);
    return d;
}

void deadline_move(deadline *d, double due_at)
{
    d->due_at = due_at;
}

void deadline_remove(deadline *d)
{
    pthread_mutex_lock(&d->all->lock);
    LIST_REMOVE(d, links);
    pthread_mutex_unlock(&d->all->lock);
    free(d);
}
