/* The threaded server's handler of requests. */
#ifndef ROUTES_H
#define ROUTES_H

#include "common/http.h"

/* Its context is a struct rows. It blocks, so each connection needs a thread. */
http_handler route;

#endif
