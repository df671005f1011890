/* Checks and reads the fields of a request's head. */
#include "head.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <uriparser/Uri.h>

const char *head_field(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* White space at the end is no part of a value, so it is not counted. */
static size_t length_of(const char *value)
{
    size_t length = strlen(value);
    while (length > 0 && strchr(" \t", value[length - 1]))
        length--;
    return length;
}

/* Accepts a host with an optional port, but not one with a user. */
static bool is_host(const char *text, size_t length)
{
    char reference[300];
    UriUriA uri;
    if (length > sizeof reference - sizeof "//")
        return false;
    (void)snprintf(reference, sizeof reference, "//%.*s", (int)length, text);
    if (strpbrk(reference + 2, "@/?#") || uriParseSingleUriA(&uri, reference, NULL) != URI_SUCCESS)
        return false;
    uriFreeUriMembersA(&uri);
    return true;
}

const char *head_path(const char *target)
{
    if (*target == '/' || strcmp(target, "*") == 0)
        return target;
    if (strncasecmp(target, "http://", 7) != 0 && strncasecmp(target, "https://", 8) != 0)
        return NULL;
    const char *host = strchr(target, '/') + 2;
    size_t length = strcspn(host, "/");
    if (length == 0 || *host == ':' || !is_host(host, length))
        return NULL;
    return host[length] ? host + length : "/";
}

struct census {
    unsigned hosts, lengths, codings;
    bool bad_name, bad_host, chunked;
};

static enum MHD_Result count_field(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind;
    struct census *census = context;
    census->bad_name |= !*name || strpbrk(name, " \t");
    if (strcasecmp(name, "Host") == 0) {
        census->hosts++;
        census->bad_host |= !is_host(value, length_of(value));
    } else if (strcasecmp(name, "Content-Length") == 0) {
        census->lengths++;
    } else if (strcasecmp(name, "Transfer-Encoding") == 0) {
        census->codings++;
        census->chunked = strcasecmp(value, "chunked") == 0;
    }
    return MHD_YES;
}

const char *head_problem(struct MHD_Connection *connection, const char *version)
{
    struct census census = {0};
    MHD_get_connection_values(connection, MHD_HEADER_KIND, count_field, &census);
    bool old = strcmp(version, MHD_HTTP_VERSION_1_0) == 0;
    if (census.bad_name)
        return "a field's name must be followed by its colon";
    if (census.bad_host || census.hosts > 1 || (census.hosts == 0 && !old))
        return "a request needs one Host field, with a valid host";
    /* A proxy in front might take such a body to end elsewhere, and the rest for a request. */
    if (census.lengths + census.codings > 1)
        return "a request may have one Content-Length or one Transfer-Encoding";
    if (census.codings && (old || !census.chunked))
        return "the only Transfer-Encoding is chunked, in HTTP/1.1";
    return NULL;
}

static bool is_any(const char *value)
{
    return value && length_of(value) == 1 && *value == '*';
}

struct preconditions head_preconditions(struct MHD_Connection *connection)
{
    const char *match = head_field(connection, "If-Match");
    return (struct preconditions){
        .must_exist = is_any(match),
        .must_be_missing = is_any(head_field(connection, "If-None-Match")),
        .cannot_hold = match && !is_any(match),
    };
}
