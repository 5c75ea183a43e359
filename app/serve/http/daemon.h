/* HTTP, by libmicrohttpd, with a thread for each connection: a request's way from its headers to its route and its log.
 */
#pragma once

#include "serve/server.h"

/* Takes the socket. */
motet_status daemon_start(server *s, int listener, motet_error *err);
/* Waits for the connections' threads. Ring the last bell first. */
void daemon_stop(server *s);
