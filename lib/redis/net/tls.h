/* OpenSSL, set up to verify every server. There is no way to turn that off. */
#ifndef OF_REDIS_TLS_H
#define OF_REDIS_TLS_H

#include "redis/runtime/base.h"

#include <openssl/ssl.h>

struct ofr_tls {
    SSL_CTX *context; /* NULL for plain text */
    char *server_name;
};

/* Reads the files that the options name. It needs freeing whatever the outcome. */
oneflight_status ofr_tls_init(struct ofr_tls *tls, const oneflight_redis_options *options,
                              struct ofr_problem *problem);
void ofr_tls_free(struct ofr_tls *tls);

/* A client on the socket that accepts only a certificate for `host`; NULL without memory. */
SSL *ofr_tls_client(const struct ofr_tls *tls, int fd, const char *host);

/* Why a call on the client gave SSL_ERROR_SSL. */
struct ofr_problem ofr_tls_problem(SSL *client);

#endif
