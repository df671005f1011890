/* Parses the URLs of rows, and turns the outcome of a get into a response. */
#include "protocol.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void row_key_init(struct row_key *key, const struct row_id *id)
{
    /* The parts are not joined with a separator, because tenant "a/b" could then get the row "b/c"
     * of tenant "a" by asking for "c". */
    const oneflight_key_part parts[] = {{id->tenant, strlen(id->tenant)},
                                        {id->name, strlen(id->name)}};
    key->size = sizeof key->bytes; /* enough for any row_id */
    (void)oneflight_key_join(parts, 2, key->bytes, &key->size);
}

oneflight_request row_request(const struct row_id *id, struct row_key *key,
                              oneflight_duration timeout)
{
    row_key_init(key, id);
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key->bytes;
    request.key_size = key->size;
    request.input = id;
    request.input_size = sizeof *id;
    request.timeout = timeout;
    return request;
}

bool is_text(const char *bytes, size_t size)
{
    json_t *text = json_stringn(bytes, size);
    bool valid = text && !memchr(bytes, '\0', size);
    json_decref(text);
    return valid;
}

const char *parse_name(const char *encoded, size_t size, char name[static MAX_NAME + 1])
{
    static const char BAD_SIZE[] = "a tenant or name must have 1 to 255 bytes";
    char decoded[3 * MAX_NAME + 1];
    if (size == 0 || size >= sizeof decoded)
        return BAD_SIZE;
    memcpy(decoded, encoded, size);
    decoded[size] = '\0';
    size = MHD_http_unescape(decoded);
    if (size > MAX_NAME)
        return BAD_SIZE;
    if (!is_text(decoded, size))
        return "a tenant or name must be UTF-8 without NUL";
    memcpy(name, decoded, size + 1);
    return NULL;
}

const char *parse_row_id(const char *path, struct row_id *id)
{
    const char *slash = strchr(path, '/');
    if (!slash || strchr(slash + 1, '/'))
        return "expected /rows/TENANT/NAME, with %2F for a slash within either";
    const char *problem = parse_name(path, (size_t)(slash - path), id->tenant);
    return problem ? problem : parse_name(slash + 1, strlen(slash + 1), id->name);
}

const char *parse_timeout(const struct http_request *request, const struct settings *settings,
                          oneflight_duration *timeout)
{
    *timeout = settings->deadline_ms * ONEFLIGHT_MILLISECOND;
    const char *text =
        MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, "timeout");
    if (!text)
        return NULL;
    char *end;
    long milliseconds = strtol(text, &end, 10);
    if (*end || milliseconds < 1)
        return "timeout must be a positive number of milliseconds";
    if (milliseconds < settings->deadline_ms)
        *timeout = milliseconds * ONEFLIGHT_MILLISECOND;
    return NULL;
}

const char *path_after(const struct http_request *request, const char *prefix)
{
    size_t size = strlen(prefix);
    return strncmp(request->path, prefix, size) == 0 ? request->path + size : NULL;
}

unsigned status_code(oneflight_status status)
{
    if (status == ONEFLIGHT_OK)
        return MHD_HTTP_OK;
    if (status == ONEFLIGHT_NOT_FOUND)
        return MHD_HTTP_NOT_FOUND;
    if (status == ONEFLIGHT_ETIMEDOUT || status == ONEFLIGHT_ELOADTIMEOUT)
        return MHD_HTTP_GATEWAY_TIMEOUT;
    /* In these cases the database has not been asked, and the client may try again later. */
    if (status == ONEFLIGHT_EBUSY || status == ONEFLIGHT_EUNAVAILABLE ||
        status == ONEFLIGHT_ECLOSED || status == ONEFLIGHT_ENOMEM)
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    return status == ONEFLIGHT_ELOAD ? MHD_HTTP_BAD_GATEWAY : MHD_HTTP_INTERNAL_SERVER_ERROR;
}

/* `fwd` says that the request went on to the database, and why. It says nothing of the answer. */
static const char *handling(const struct http_request *request, const struct row_id *id,
                            oneflight_source source, struct revalidations *log)
{
    if (source == ONEFLIGHT_SOURCE_HIT)
        return "hit";
    struct row_key key;
    row_key_init(&key, id);
    /* An old row is served without a query while a failure is remembered, while the origin is down,
     * and if its load was shed. */
    if (source == ONEFLIGHT_SOURCE_STALE)
        return revalidated_since(log, key.bytes, key.size, request->asked_at) ? "fwd=stale" : "hit";
    return revalidated_since(log, key.bytes, key.size, INT64_MIN) ? "fwd=stale" : "fwd=uri-miss";
}

struct header_value cache_status(const struct http_request *request, const struct row_id *id,
                                 const oneflight_result *result, struct revalidations *log,
                                 int64_t now)
{
    const char *how = handling(request, id, result->source, log), *more = "";
    int64_t ttl = (result->expires_at - now) / ONEFLIGHT_SECOND;
    bool fresh = result->status == ONEFLIGHT_OK && result->expires_at > now;
    if (result->source == ONEFLIGHT_SOURCE_JOINED) {
        more = "; collapsed";
    } else if (result->source == ONEFLIGHT_SOURCE_STALE) {
        more = "; detail=stale-if-error";
        ttl--; /* rounds down, so that it is negative from the first moment */
    } else if (result->source == ONEFLIGHT_SOURCE_LED && fresh) {
        more = "; stored";
    }
    struct header_value value;
    if (fresh || result->source == ONEFLIGHT_SOURCE_STALE)
        (void)snprintf(value.text, sizeof value.text, "oneflight; %s%s; ttl=%" PRId64, how, more,
                       ttl);
    else
        (void)snprintf(value.text, sizeof value.text, "oneflight; %s%s", how, more);
    return value;
}

/* The max-age is what is left of the TTL, so that a client's copy does not outlive ours. */
struct header_value cache_control(int64_t expires_at, int64_t now)
{
    struct header_value value = {"no-store"};
    if (expires_at > now)
        (void)snprintf(value.text, sizeof value.text, "private, max-age=%" PRId64,
                       (expires_at - now) / ONEFLIGHT_SECOND);
    return value;
}

enum MHD_Result reply_row(struct http_request *request, const struct row_id *id,
                          oneflight_cache *cache, struct revalidations *log)
{
    static const char MISSING[] = "no such row\n";
    const oneflight_result *result = &request->result;
    bool found = result->status == ONEFLIGHT_OK;
    if (!found && result->status != ONEFLIGHT_NOT_FOUND)
        return reply_failure(request, result->status);

    int64_t now = oneflight_now(cache);
    struct header_value status = cache_status(request, id, result, log, now);
    struct header_value control = cache_control(found ? result->expires_at : now, now);
    /* The body needs no copy, because the result keeps it alive even if the row is evicted. */
    const struct MHD_IoVec body = {found ? result->data : MISSING,
                                   found ? result->size : sizeof MISSING - 1};
    struct MHD_Response *response = MHD_create_response_from_iovec(&body, 1, NULL, NULL);
    const char *headers[] = {HTTP_TEXT,       "Cache-Status", status.text,
                             "Cache-Control", control.text,   NULL};
    return found ? http_reply_ok(request, response, headers)
                 : http_reply(request, MHD_HTTP_NOT_FOUND, response, headers);
}

/* The database's own message goes to the log. It is not for clients to read. */
static const char *message_for(oneflight_status status)
{
    if (status == ONEFLIGHT_ELOAD)
        return "the database failed";
    return status == ONEFLIGHT_EUNAVAILABLE ? "the database is down" : oneflight_strerror(status);
}

enum MHD_Result reply_failure(struct http_request *request, oneflight_status status)
{
    return http_reply_error(request, status_code(status), message_for(status));
}

enum MHD_Result reply_metrics(struct http_request *request, oneflight_cache *cache)
{
    if (!http_is_read(request))
        return http_reply_bad_method(request, "GET, HEAD");
    char text[16384];
    size_t size = sizeof text;
    oneflight_status status =
        oneflight_format_metrics(&(oneflight_named_cache){cache, "rows"}, 1, text, &size);
    if (status != ONEFLIGHT_OK)
        return reply_failure(request, status);
    return http_reply_ok(
        request, MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_COPY),
        (const char *[]){"Content-Type", "text/plain; version=0.0.4; charset=utf-8", HTTP_NO_STORE,
                         NULL});
}
