#include "address.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>
#include <uriparser/Uri.h>

enum { DEFAULT_PORT = 6379 };

int ofr_parse_number(const char *first, const char *end, int max)
{
    if (first == end || *first < '0' || *first > '9')
        return -1;
    char *stop;
    long long number = strtoll(first, &stop, 10);
    return stop == end && number <= max ? (int)number : -1;
}

static size_t length(UriTextRangeA range)
{
    return range.first ? (size_t)(range.afterLast - range.first) : 0;
}

static bool scheme_is(const UriUriA *uri, const char *scheme)
{
    return length(uri->scheme) == strlen(scheme) &&
           strncasecmp(uri->scheme.first, scheme, strlen(scheme)) == 0;
}

/* An empty range leaves *text NULL. False without memory. */
static bool decode(char **text, const char *first, const char *end)
{
    if (first == end)
        return true;
    *text = strndup(first, (size_t)(end - first));
    if (*text)
        uriUnescapeInPlaceA(*text);
    return *text != NULL;
}

/* Without a colon it is all password, as redis-cli has it. */
static bool decode_login(struct ofr_address *address, UriTextRangeA login)
{
    if (!length(login))
        return true;
    const char *colon = memchr(login.first, ':', length(login));
    return (!colon || decode(&address->user, login.first, colon)) &&
           decode(&address->password, colon ? colon + 1 : login.first, login.afterLast);
}

/* The path is taken from the text, since uriparser only offers it in segments. */
static UriTextRangeA find_path(const UriUriA *uri)
{
    const char *first = uri->scheme.afterLast + 1;
    if (strncmp(first, "//", 2) == 0)
        first += 2 + strcspn(first + 2, "/?");
    return (UriTextRangeA){first, first + strcspn(first, "?")};
}

static const char *read_numbers(struct ofr_address *address, const UriUriA *uri, bool local)
{
    UriTextRangeA path = find_path(uri);
    if (local) {
        if (length(uri->hostText) || length(uri->portText) || length(path) < 2 ||
            *path.first != '/')
            return "a unix:// url needs an absolute path and no host, as in unix:///run/redis.sock";
    } else {
        if (!length(uri->hostText))
            return "the url has no host";
        address->port = length(uri->portText)
                            ? ofr_parse_number(uri->portText.first, uri->portText.afterLast, 65535)
                            : DEFAULT_PORT;
        if (address->port <= 0)
            return "the url's port is not a number from 1 to 65535";
        if (length(path) > 1)
            address->database = ofr_parse_number(path.first + 1, path.afterLast, INT_MAX);
    }
    if (length(uri->query)) {
        if (strncmp(uri->query.first, "db=", 3) != 0 || strchr(uri->query.first, '&'))
            return "the url has a query other than db=NUMBER";
        if (!local && length(path) > 1)
            return "the url names its database twice";
        address->database = ofr_parse_number(uri->query.first + 3, uri->query.afterLast, INT_MAX);
    }
    return address->database < 0 ? "the url's database is not a number" : NULL;
}

static oneflight_status read_uri(struct ofr_address *address, const UriUriA *uri, const char **why)
{
    bool local = scheme_is(uri, "unix");
    if (scheme_is(uri, "rediss"))
        *why = "the url asks for TLS (rediss://), which is not supported: use a local TLS proxy";
    else if (!local && !scheme_is(uri, "redis"))
        *why = "the url must begin with redis:// or unix://";
    else
        *why = read_numbers(address, uri, local);
    if (*why)
        return ONEFLIGHT_EINVAL;

    UriTextRangeA host = local ? find_path(uri) : uri->hostText;
    if (!decode(&address->host, host.first, host.afterLast) ||
        !decode_login(address, uri->userInfo))
        return ONEFLIGHT_ENOMEM;
    if (local && strlen(address->host) >= sizeof((struct sockaddr_un *)NULL)->sun_path)
        *why = "the url's path is too long for a Unix socket";
    return *why ? ONEFLIGHT_EINVAL : ONEFLIGHT_OK;
}

oneflight_status ofr_address_parse(struct ofr_address *address, const char *url, const char **why)
{
    *address = (struct ofr_address){0};
    *why = "the url is malformed: percent-encode any space, @, /, ?, # or % in a password or path";
    if (strchr(url, '#') || strstr(url, "%00"))
        return ONEFLIGHT_EINVAL;
    UriUriA uri;
    int error = uriParseSingleUriA(&uri, url, NULL);
    if (error != URI_SUCCESS)
        return error == URI_ERROR_MALLOC ? ONEFLIGHT_ENOMEM : ONEFLIGHT_EINVAL;
    oneflight_status status = read_uri(address, &uri, why);
    uriFreeUriMembersA(&uri);
    return status;
}

void ofr_address_free(struct ofr_address *address)
{
    if (address->password)
        explicit_bzero(address->password, strlen(address->password));
    free(address->password);
    free(address->user);
    free(address->host);
}
