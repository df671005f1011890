/* Answers the threaded server's requests for rows, batches and metrics. */
#include "routes.h"

#include "rows.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* ---- /rows/TENANT/NAME ---- */

static enum MHD_Result write_row(struct http_request *request, struct rows *rows,
                                 const struct row_id *id, const char *value,
                                 oneflight_duration timeout)
{
    struct row_write write = {
        .id = id, .value = value, .wanted = head_preconditions(request->connection)};
    oneflight_status status = rows_write(rows, &write, timeout);
    if (status != ONEFLIGHT_OK)
        return reply_failure(request, status);
    if (!write.applied)
        return http_reply_precondition_failed(request);
    if (!write.everywhere)
        return http_reply_error(request, MHD_HTTP_BAD_GATEWAY,
                                "written, but Redis could not be told: other servers may serve the "
                                "old row until it expires or this request is repeated");
    return http_reply(request, MHD_HTTP_NO_CONTENT,
                      MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT),
                      (const char *[]){NULL});
}

static enum MHD_Result put_row(struct http_request *request, struct rows *rows,
                               const struct row_id *id, oneflight_duration timeout)
{
    /* A part of a value, or an encoded one, must not be stored as if it were the value. */
    if (head_field(request->connection, "Content-Range"))
        return http_reply_error(request, MHD_HTTP_BAD_REQUEST,
                                "a PUT sets the whole value, so it cannot have a Content-Range");
    const char *coding = head_field(request->connection, "Content-Encoding");
    if (coding && *coding && strcasecmp(coding, "identity") != 0)
        return http_reply_bad_coding(request);
    const char *value = request->body ? request->body : "";
    if (!is_text(value, request->body_size))
        return http_reply_error(request, MHD_HTTP_BAD_REQUEST,
                                "the body must be UTF-8 without NUL");
    return write_row(request, rows, id, value, timeout);
}

static enum MHD_Result route_row(struct http_request *request, struct rows *rows, const char *path)
{
    struct row_id id;
    oneflight_duration timeout;
    const char *problem = parse_timeout(request, rows->settings, &timeout);
    if (!problem)
        problem = parse_row_id(path, &id);
    if (problem)
        return http_reply_error(request, MHD_HTTP_BAD_REQUEST, problem);

    if (http_is_read(request)) {
        rows_get(rows, &id, timeout, &request->result);
        return reply_row(request, &id, rows->cache, rows->revalidations);
    }
    if (strcmp(request->method, "PUT") == 0)
        return put_row(request, rows, &id, timeout);
    if (strcmp(request->method, "DELETE") == 0)
        return write_row(request, rows, &id, NULL, timeout);
    return http_reply_bad_method(request, "GET, HEAD, PUT, DELETE");
}

/* ---- /batch/TENANT?name=A&name=B ---- */

struct batch {
    struct row_id ids[MAX_BATCH];
    size_t count;
    const char *tenant; /* still encoded */
    const char *problem;
};

static enum MHD_Result add_name(void *context, enum MHD_ValueKind kind, const char *key,
                                const char *value)
{
    (void)kind;
    struct batch *batch = context;
    if (strcmp(key, "name") != 0)
        return MHD_YES;
    if (batch->count == MAX_BATCH) {
        batch->problem = "a batch has at most 100 names";
        return MHD_NO;
    }
    struct row_id *id = &batch->ids[batch->count++];
    batch->problem = parse_name(batch->tenant, strlen(batch->tenant), id->tenant);
    if (!batch->problem)
        batch->problem = parse_name(value, value ? strlen(value) : 0, id->name);
    return batch->problem ? MHD_NO : MHD_YES;
}

/* Each row has the status and the Cache-Status that it would have had on its own. */
static json_t *describe(const char *name, const oneflight_result *result,
                        struct header_value status)
{
    bool answered = result->status == ONEFLIGHT_OK || result->status == ONEFLIGHT_NOT_FOUND;
    return json_pack("{s:s, s:i, s:s*, s:s*}", "name", name, "status",
                     (int)status_code(result->status), "cache_status",
                     answered ? status.text : NULL, "value",
                     result->status == ONEFLIGHT_OK ? (const char *)result->data : NULL);
}

static enum MHD_Result get_batch(struct http_request *request, struct rows *rows,
                                 const struct batch *batch, oneflight_duration timeout)
{
    oneflight_result results[MAX_BATCH];
    rows_get_many(rows, batch->ids, batch->count, timeout, results);

    int64_t now = oneflight_now(rows->cache);
    int64_t first_expiry = ONEFLIGHT_FOREVER;
    json_t *list = json_array();
    for (size_t i = 0; i < batch->count; i++) {
        const struct row_id *id = &batch->ids[i];
        struct header_value status =
            cache_status(request, id, &results[i], rows->revalidations, now);
        json_array_append_new(list, describe(id->name, &results[i], status));
        int64_t expiry = results[i].status == ONEFLIGHT_OK ? results[i].expires_at : now;
        if (expiry < first_expiry)
            first_expiry = expiry;
        oneflight_release(&results[i]);
    }
    char *text = json_array_size(list) == batch->count ? json_dumps(list, 0) : NULL;
    json_decref(list);
    if (!text)
        return reply_failure(request, ONEFLIGHT_ENOMEM);

    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY);
    free(text);
    struct header_value control = cache_control(first_expiry, now);
    return http_reply_ok(
        request, response,
        (const char *[]){"Content-Type", "application/json", "Cache-Control", control.text, NULL});
}

static enum MHD_Result route_batch(struct http_request *request, struct rows *rows,
                                   const char *tenant)
{
    if (!http_is_read(request))
        return http_reply_bad_method(request, "GET, HEAD");
    oneflight_duration timeout;
    struct batch batch = {.tenant = tenant,
                          .problem = parse_timeout(request, rows->settings, &timeout)};
    if (!batch.problem)
        MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, add_name, &batch);
    if (!batch.problem && (batch.count == 0 || strchr(tenant, '/')))
        batch.problem = "expected /batch/TENANT?name=A&name=B";
    if (batch.problem)
        return http_reply_error(request, MHD_HTTP_BAD_REQUEST, batch.problem);
    return get_batch(request, rows, &batch, timeout);
}

enum MHD_Result route(struct http_request *request, void *context)
{
    struct rows *rows = context;
    const char *rest = path_after(request, "/rows/");
    if (rest)
        return route_row(request, rows, rest);
    rest = path_after(request, "/batch/");
    if (rest)
        return route_batch(request, rows, rest);
    if (strcmp(request->path, "/metrics") == 0)
        return reply_metrics(request, rows->cache);
    return http_reply_error(request, MHD_HTTP_NOT_FOUND,
                            "the routes are /rows/TENANT/NAME, /batch/TENANT and /metrics");
}
