/* Parses the URLs of Redis servers. */
#include "redis/net/url.h"

#include <limits.h>
#include <strings.h>
#include <sys/un.h>
#include <uriparser/Uri.h>

enum { REDIS_PORT = 6379, SENTINEL_PORT = 26379, MAX_SEEDS = 256, NOT_GIVEN = -2 };

/* Each reader below returns a sentence that says what is wrong, or NULL. */
static const char out_of_memory[] = "out of memory";

void ofr_password_free(struct ofr_password *password)
{
    if (password->secret)
        explicit_bzero(password->secret, strlen(password->secret));
    free(password->secret);
    free(password->user);
    *password = (struct ofr_password){0};
}

bool ofr_node_parse(struct ofr_node *node, const char *text, const char *default_host)
{
    const char *colon = strrchr(text, ':');
    if (!colon)
        return false;
    struct ofr_bytes host = {text, (size_t)(colon - text)};
    if (host.size > 2 && text[0] == '[' && colon[-1] == ']')
        host = (struct ofr_bytes){text + 1, host.size - 2};
    if (!host.size && default_host)
        host = ofr_text(default_host);
    return ofr_node_set(node, host, ofr_parse_number(colon + 1, UINT16_MAX));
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

static int number_in(UriTextRangeA range, int max)
{
    char text[24];
    int size = snprintf(text, sizeof text, "%.*s", (int)length(range), range.first);
    return size < (int)sizeof text ? ofr_parse_number(text, max) : -1;
}

/* An empty range leaves *text NULL. Returns false without memory. */
static bool decode(char **text, const char *first, const char *end)
{
    if (first == end)
        return true;
    *text = strndup(first, (size_t)(end - first));
    if (*text)
        uriUnescapeInPlaceA(*text);
    return *text != NULL;
}

/* A login without a colon is taken for a password, as redis-cli takes it. */
static bool decode_password(struct ofr_password *password, UriTextRangeA login)
{
    if (!length(login))
        return true;
    const char *colon = memchr(login.first, ':', length(login));
    return (!colon || decode(&password->user, login.first, colon)) &&
           decode(&password->secret, colon ? colon + 1 : login.first, login.afterLast);
}

/* The path is taken from the text, since uriparser only offers it in segments. */
static UriTextRangeA find_path(const UriUriA *uri)
{
    const char *first = uri->scheme.afterLast + 1;
    if (strncmp(first, "//", 2) == 0)
        first += 2 + strcspn(first + 2, "/?");
    return (UriTextRangeA){first, first + strcspn(first, "?")};
}

static const char *read_text(char **field, const char *value)
{
    if (*field || !*value)
        return "the url's query has a name or password that is empty or given twice";
    return (*field = strdup(value)) ? NULL : out_of_memory;
}

static const char *read_parameter(struct ofr_url *url, const char *name, const char *value)
{
    if (strcmp(name, "db") == 0) {
        if (url->database != NOT_GIVEN)
            return "the url names its database twice";
        url->database = ofr_parse_number(value, INT_MAX);
        return NULL;
    }
    if (strcmp(name, "addr") == 0)
        return ofr_node_parse(&url->seeds[url->seed_count++], value, NULL)
                   ? NULL
                   : "the url has an addr that is not host:port";
    if (strcmp(name, "master_name") == 0)
        return read_text(&url->master_name, value);
    if (strcmp(name, "sentinel_username") == 0)
        return read_text(&url->sentinel_password.user, value);
    if (strcmp(name, "sentinel_password") == 0)
        return read_text(&url->sentinel_password.secret, value);
    return "the url's query may have only db, addr, master_name, sentinel_username and "
           "sentinel_password";
}

/* The first seed is left free, because the host goes there. */
static const char *read_query(struct ofr_url *url, UriTextRangeA query)
{
    UriQueryListA *parameters = NULL;
    int count = 0;
    if (length(query) && uriDissectQueryMallocExA(&parameters, &count, query.first, query.afterLast,
                                                  URI_FALSE, URI_BR_DONT_TOUCH) != URI_SUCCESS)
        return out_of_memory;
    const char *why = count >= MAX_SEEDS ? "the url's query has more than 255 parts" : NULL;
    url->seed_count = 1;
    if (!why && !(url->seeds = calloc((size_t)count + 1, sizeof *url->seeds)))
        why = out_of_memory;
    for (const UriQueryListA *one = parameters; one && !why; one = one->next)
        why = read_parameter(url, one->key, one->value ? one->value : "");
    uriFreeQueryListA(parameters);
    return why;
}

static const char *read_socket(struct ofr_url *url, const UriUriA *uri, const char *path)
{
    if (length(uri->hostText) || length(uri->portText) || !path || path[0] != '/' || !path[1])
        return "a unix:// url needs an absolute path and no host, as in unix:///run/redis.sock";
    if (strlen(path) >= sizeof((struct sockaddr_un *)NULL)->sun_path)
        return "the url's path is too long for a Unix socket";
    memcpy(url->seeds->host, path, strlen(path) + 1);
    return NULL;
}

static const char *read_host(struct ofr_url *url, const UriUriA *uri, const char *host)
{
    int usual = url->master_name ? SENTINEL_PORT : REDIS_PORT;
    int port = length(uri->portText) ? number_in(uri->portText, UINT16_MAX) : usual;
    if (!host)
        return "the url has no host";
    if (port <= 0)
        return "the url's port is not a number from 1 to 65535";
    return ofr_node_set(url->seeds, ofr_text(host), port) ? NULL : "the url's host is too long";
}

static const char *read_uri(struct ofr_url *url, const UriUriA *uri)
{
    bool local = scheme_is(uri, "unix");
    url->tls = scheme_is(uri, "rediss") || scheme_is(uri, "valkeys");
    if (!local && !url->tls && !scheme_is(uri, "redis") && !scheme_is(uri, "valkey"))
        return "the url must begin with redis://, rediss://, valkey://, valkeys:// or unix://";

    UriTextRangeA path = find_path(uri), place = local ? path : uri->hostText;
    if (!local && length(path) > 1)
        url->database = number_in((UriTextRangeA){path.first + 1, path.afterLast}, INT_MAX);
    const char *why = read_query(url, uri->query);
    if (why)
        return why;
    if (url->database == NOT_GIVEN)
        url->database = 0;
    if (url->database < 0)
        return "the url's database is not a number";
    if (!url->master_name && (url->sentinel_password.user || url->sentinel_password.secret))
        return "the url has a login for sentinels but no master_name";

    char *host = NULL;
    if (!decode(&host, place.first, place.afterLast) ||
        !decode_password(&url->password, uri->userInfo))
        why = out_of_memory;
    else
        why = local ? read_socket(url, uri, host) : read_host(url, uri, host);
    free(host);
    return why;
}

oneflight_status ofr_url_parse(struct ofr_url *url, const char *text, const char **why)
{
    *url = (struct ofr_url){.database = NOT_GIVEN};
    *why = "the url is malformed: percent-encode any space, @, /, ?, # or % in a password or path, "
           "and the brackets in an addr";
    if (strchr(text, '#') || strstr(text, "%00"))
        return ONEFLIGHT_EINVAL;
    UriUriA uri;
    int error = uriParseSingleUriA(&uri, text, NULL);
    if (error != URI_SUCCESS)
        return error == URI_ERROR_MALLOC ? ONEFLIGHT_ENOMEM : ONEFLIGHT_EINVAL;
    *why = read_uri(url, &uri);
    uriFreeUriMembersA(&uri);
    return !*why ? ONEFLIGHT_OK : *why == out_of_memory ? ONEFLIGHT_ENOMEM : ONEFLIGHT_EINVAL;
}

void ofr_url_free(struct ofr_url *url)
{
    ofr_password_free(&url->password);
    ofr_password_free(&url->sentinel_password);
    free(url->master_name);
    free(url->seeds);
}
