/* libmicrohttpd for both example servers: listening, whole requests, and draining. */
#ifndef HTTP_H
#define HTTP_H

#include "head.h"
#include "settings.h"

#include <stdatomic.h>

enum { HTTP_MAX_CONNECTIONS = 1000, HTTP_MAX_BODY = 1 << 20 };

/* A request lives from the arrival of the headers until the response has been sent. */
struct http_request {
    struct http_server *server;
    struct MHD_Connection *connection;
    const char *method;
    const char *path; /* still percent-encoded, as are the query's values */
    char *body;       /* with a NUL behind it; NULL if empty */
    size_t body_size;
    oneflight_result result; /* released with the request, so a response can point into it */
    int64_t asked_at;        /* when the whole request was there; see deadline.h */
    bool resumed;            /* for a handler that suspends the connection */
};

/* A handler is called once the whole request is there. */
typedef enum MHD_Result http_handler(struct http_request *request, void *context);

struct http_server {
    http_handler *handler;
    void *context;
    struct MHD_Daemon *daemon;
    int listener;
    atomic_size_t requests; /* begun and not yet sent in full */
    _Atomic int64_t drain_deadline;
};

/* Set the handler and context of `server`, and zero the rest. This prints the server's URL, or why
 * it could not start. */
bool http_start(struct http_server *server, const struct settings *settings, unsigned flags);

/* Shutting down takes three steps: refuse new connections and close the others after their next
 * response; wait until http_drained; stop. Slow clients get the deadline and a second more. */
void http_drain(struct http_server *server, const struct settings *settings);
bool http_drained(struct http_server *server);
void http_stop(struct http_server *server);

/* Takes over the response, which may be NULL for lack of memory. `headers` is names and values in
 * turn, and then NULL. */
enum MHD_Result http_reply(struct http_request *request, unsigned status,
                           struct MHD_Response *response, const char *const *headers);

/* As http_reply with 200, unless a precondition of the request calls for 304 or 412. */
enum MHD_Result http_reply_ok(struct http_request *request, struct MHD_Response *response,
                              const char *const *headers);

/* These reply with a line of text that must not be cached. A 503 also has Retry-After. */
enum MHD_Result http_reply_error(struct http_request *request, unsigned status,
                                 const char *message);
enum MHD_Result http_reply_bad_method(struct http_request *request, const char *allowed);
enum MHD_Result http_reply_bad_coding(struct http_request *request);
enum MHD_Result http_reply_precondition_failed(struct http_request *request);

/* Whether the method is GET or HEAD. */
bool http_is_read(const struct http_request *request);

#define HTTP_TEXT "Content-Type", "text/plain; charset=utf-8", "X-Content-Type-Options", "nosniff"
#define HTTP_NO_STORE "Cache-Control", "no-store"

#endif
