/* Starting threads, and waking them. */
#pragma once

#include <pthread.h>

/* The thread takes no signals. */
pthread_t thread_start(void *(*run)(void *user), void *user);

/* A bell is a descriptor that any thread may ring, so that poll can wait for it beside a socket. -1 if none is left. */
int bell_new(void);
void bell_ring(int bell);
/* Until it has been rung since the last wait. */
void bell_wait(int bell, int timeout_ms);
