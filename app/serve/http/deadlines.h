/* Deadlines for requests to arrive. libmicrohttpd's own limit starts afresh with every byte, and it says nothing of a
 * request's headers, or of a chunked body's framing, until they are whole. So a thread hangs up on what is overdue. */
#pragma once

typedef struct deadlines deadlines;
/* One connection's. */
typedef struct deadline deadline;

/* It watches until the bell rings. */
deadlines *deadlines_start(int last_bell);
/* After the bell has rung, and every deadline is removed. */
void deadlines_free(deadlines *all);

/* `due_at` is by clock_seconds. Remove the deadline before the socket is closed. */
deadline *deadline_add(deadlines *all, int socket, double due_at);
/* INFINITY lifts it. */
void deadline_move(deadline *d, double due_at);
void deadline_remove(deadline *d);
