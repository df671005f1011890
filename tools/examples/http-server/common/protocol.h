/* What both example servers make of a URL, and how they turn a get's outcome into a response. */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include "http.h"
#include "revalidation.h"

enum { MAX_NAME = 255 };

/* This is the loader's input, so that it need not take the key apart. */
struct row_id {
    char tenant[MAX_NAME + 1];
    char name[MAX_NAME + 1];
};

struct row_key {
    size_t size;
    char bytes[2 * (2 + MAX_NAME)];
};

void row_key_init(struct row_key *key, const struct row_id *id);

/* Fills `key`, and returns a request for the row that points into `key` and `id`. */
oneflight_request row_request(const struct row_id *id, struct row_key *key,
                              oneflight_duration timeout);

/* Whether the bytes are UTF-8 without NUL, which is what PostgreSQL's text and JSON can hold. */
bool is_text(const char *bytes, size_t size);

/* The parsers return NULL, or what is wrong as the text of a 400 response. */

const char *parse_name(const char *encoded, size_t size, char name[static MAX_NAME + 1]);

/* Takes "TENANT/NAME". */
const char *parse_row_id(const char *path, struct row_id *id);

/* The timeout is the server's deadline, or less if the URL has timeout=MS. */
const char *parse_timeout(const struct http_request *request, const struct settings *settings,
                          oneflight_duration *timeout);

/* Returns the rest of the path if it begins with the prefix, or NULL. */
const char *path_after(const struct http_request *request, const char *prefix);

unsigned status_code(oneflight_status status);

struct header_value {
    char text[96];
};

/* The Cache-Status (RFC 9211) of a request's result for a row, and the Cache-Control that goes with
 * an expiry. */
struct header_value cache_status(const struct http_request *request, const struct row_id *id,
                                 const oneflight_result *result, struct revalidations *log,
                                 int64_t now);
struct header_value cache_control(int64_t expires_at, int64_t now);

/* Sends request->result. */
enum MHD_Result reply_row(struct http_request *request, const struct row_id *id,
                          oneflight_cache *cache, struct revalidations *log);
enum MHD_Result reply_failure(struct http_request *request, oneflight_status status);
enum MHD_Result reply_metrics(struct http_request *request, oneflight_cache *cache);

#endif
