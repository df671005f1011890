/* Runs libmicrohttpd: collects whole requests, sends responses, and drains at the shutdown. */
#include "http.h"

#include "deadline.h"

#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    IDLE_SECONDS = 60,
    CONNECTION_MEMORY = 64 << 10, /* holds a request head of 32 KiB and what is parsed from it */
};

static const char TOO_LARGE[] = "the body is larger than 1 MiB";

enum MHD_Result http_reply(struct http_request *request, unsigned status,
                           struct MHD_Response *response, const char *const *headers)
{
    if (!response)
        return MHD_NO;
    enum MHD_Result ok = MHD_YES;
    for (; ok && *headers; headers += 2)
        ok = MHD_add_response_header(response, headers[0], headers[1]);
    if (ok && request->server->drain_deadline)
        ok = MHD_add_response_header(response, "Connection", "close");
    if (ok)
        ok = MHD_queue_response(request->connection, status, response);
    MHD_destroy_response(response);
    return ok;
}

static struct MHD_Response *line_new(const char *message)
{
    char line[256];
    (void)snprintf(line, sizeof line, "%s\n", message);
    return MHD_create_response_from_buffer(strlen(line), line, MHD_RESPMEM_MUST_COPY);
}

enum MHD_Result http_reply_error(struct http_request *request, unsigned status, const char *message)
{
    const char *retry = status == MHD_HTTP_SERVICE_UNAVAILABLE ? "Retry-After" : NULL;
    return http_reply(request, status, line_new(message),
                      (const char *[]){HTTP_TEXT, HTTP_NO_STORE, retry, "1", NULL});
}

enum MHD_Result http_reply_bad_method(struct http_request *request, const char *allowed)
{
    return http_reply(request, MHD_HTTP_METHOD_NOT_ALLOWED, line_new("method not allowed"),
                      (const char *[]){HTTP_TEXT, HTTP_NO_STORE, "Allow", allowed, NULL});
}

enum MHD_Result http_reply_bad_coding(struct http_request *request)
{
    return http_reply(
        request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
        line_new("the body must have no Content-Encoding"),
        (const char *[]){HTTP_TEXT, HTTP_NO_STORE, "Accept-Encoding", "identity", NULL});
}

enum MHD_Result http_reply_precondition_failed(struct http_request *request)
{
    return http_reply_error(request, MHD_HTTP_PRECONDITION_FAILED,
                            "If-Match or If-None-Match does not hold");
}

enum MHD_Result http_reply_ok(struct http_request *request, struct MHD_Response *response,
                              const char *const *headers)
{
    struct preconditions wanted = head_preconditions(request->connection);
    if (response && wanted.cannot_hold) {
        MHD_destroy_response(response);
        return http_reply_precondition_failed(request);
    }
    return http_reply(request, wanted.must_be_missing ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK,
                      response, headers);
}

bool http_is_read(const struct http_request *request)
{
    return strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
}

/* libmicrohttpd cannot answer in the middle of an upload, so what is past the limit is counted and
 * dropped. */
static bool append_body(struct http_request *request, const char *data, size_t size)
{
    size_t offset = request->body_size;
    request->body_size += size;
    if (request->body_size > HTTP_MAX_BODY)
        return true;
    char *body = realloc(request->body, request->body_size + 1);
    if (!body)
        return false;
    memcpy(body + offset, data, size);
    body[request->body_size] = '\0';
    request->body = body;
    return true;
}

/* libmicrohttpd closes the connection after an answer that comes this early. */
static enum MHD_Result on_head(struct http_request *request, const char *version)
{
    const char *problem = request->path ? head_problem(request->connection, version)
                                        : "the target must be a path or an http URL";
    if (problem)
        return http_reply_error(request, MHD_HTTP_BAD_REQUEST, problem);
    const char *length = head_field(request->connection, "Content-Length");
    if (length && strtoull(length, NULL, 10) > HTTP_MAX_BODY)
        return http_reply_error(request, MHD_HTTP_CONTENT_TOO_LARGE, TOO_LARGE);
    return MHD_YES;
}

/* libmicrohttpd calls this for the head, for each piece of the body, and once more at the end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *target, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state)
{
    struct http_server *server = context;
    struct http_request *request = *state;
    if (!request) {
        *state = request = malloc(sizeof *request);
        if (!request)
            return MHD_NO;
        *request = (struct http_request){.server = server,
                                         .connection = connection,
                                         .method = method,
                                         .path = head_path(target)};
        server->requests++;
        return on_head(request, version);
    }
    if (*upload_size) {
        bool ok = append_body(request, upload, *upload_size);
        *upload_size = 0;
        return ok ? MHD_YES : MHD_NO;
    }
    if (request->body_size > HTTP_MAX_BODY)
        return http_reply_error(request, MHD_HTTP_CONTENT_TOO_LARGE, TOO_LARGE);
    if (!request->resumed)
        request->asked_at = deadline_after(0);
    return server->handler(request, server->context);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why)
{
    (void)connection, (void)why;
    struct http_server *server = context;
    struct http_request *request = *state;
    if (!request)
        return;
    oneflight_release(&request->result);
    free(request->body);
    free(request);
    server->requests--;
}

/* Decoding the path before it is split would turn %2F into a separator and cut it off at %00. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    return strlen(text);
}

bool http_start(struct http_server *server, const struct settings *settings, unsigned flags)
{
    const char *host = settings->host ? settings->host : "127.0.0.1";
    char port[16];
    (void)snprintf(port, sizeof port, "%d", settings->port);
    struct addrinfo *address;
    if (getaddrinfo(host, port, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &address) != 0) {
        warnx("--host %s is not an IP address", host);
        return false;
    }
    bool ipv6 = address->ai_family == AF_INET6;
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        flags | MHD_USE_ITC | (ipv6 ? MHD_USE_IPv6 : 0), (uint16_t)settings->port, NULL, NULL,
        on_request, server,
        MHD_OPTION_SOCK_ADDR, address->ai_addr,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)HTTP_MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon)
        warn("cannot listen on %s port %s", host, port);
    freeaddrinfo(address);
    if (!server->daemon)
        return false;
    printf("listening on http://%s%s%s:%u\n", ipv6 ? "[" : "", host, ipv6 ? "]" : "",
           MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    (void)fflush(stdout);
    return true;
}

void http_drain(struct http_server *server, const struct settings *settings)
{
    server->drain_deadline =
        deadline_after(settings->deadline_ms * ONEFLIGHT_MILLISECOND + ONEFLIGHT_SECOND);
    /* The socket may only be closed after the daemon has stopped. Shutting it down makes the kernel
     * refuse connections meanwhile, which would otherwise wait in the backlog. */
    server->listener = MHD_quiesce_daemon(server->daemon);
    (void)shutdown(server->listener, SHUT_RDWR);
}

bool http_drained(struct http_server *server)
{
    return server->drain_deadline &&
           (server->requests == 0 || milliseconds_until(server->drain_deadline) == 0);
}

void http_stop(struct http_server *server)
{
    MHD_stop_daemon(server->daemon);
    (void)close(server->listener);
}
