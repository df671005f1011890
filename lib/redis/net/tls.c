/* Sets up OpenSSL to verify the servers. */
#include "redis/net/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

/* Takes this thread's errors, of which the first is the cause. */
static const char *take_reason(void)
{
    unsigned long error = ERR_get_error();
    ERR_clear_error();
    const char *reason = ERR_GET_LIB(error) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(error))
                                                           : ERR_reason_error_string(error);
    return reason ? reason : "unknown error";
}

/* Without this callback, OpenSSL would ask for a passphrase at the terminal. */
static int no_passphrase(char *buffer, int size, int writing, void *context)
{
    (void)buffer, (void)size, (void)writing, (void)context;
    return -1;
}

static oneflight_status unusable(const char *option, const char *path, struct ofr_problem *problem)
{
    *problem = ofr_problem(true, "cannot use %s %.140s: %s", option, path, take_reason());
    return ONEFLIGHT_EINVAL;
}

static oneflight_status read_files(SSL_CTX *context, const oneflight_redis_options *options,
                                   struct ofr_problem *problem)
{
    const char *ca = options->tls_ca_file, *chain = options->tls_cert_file;
    const char *key = options->tls_key_file ? options->tls_key_file : chain;
    if (!ca && !SSL_CTX_set_default_verify_paths(context))
        return ONEFLIGHT_ENOMEM;
    if (ca && !SSL_CTX_load_verify_locations(context, ca, NULL))
        return unusable("tls_ca_file", ca, problem);
    if (chain && !SSL_CTX_use_certificate_chain_file(context, chain))
        return unusable("tls_cert_file", chain, problem);
    if (chain && (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
                  !SSL_CTX_check_private_key(context)))
        return unusable("tls_key_file", key, problem);
    return ONEFLIGHT_OK;
}

oneflight_status ofr_tls_init(struct ofr_tls *tls, const oneflight_redis_options *options,
                              struct ofr_problem *problem)
{
    ERR_clear_error();
    const char *name = options->tls_server_name;
    *tls = (struct ofr_tls){SSL_CTX_new(TLS_client_method()), name ? strdup(name) : NULL};
    if (!tls->context || (name && !tls->server_name))
        return ONEFLIGHT_ENOMEM;
    if (SSL_CTX_get_min_proto_version(tls->context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(tls->context, TLS1_2_VERSION);
    SSL_CTX_set_verify(tls->context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_options(tls->context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_default_passwd_cb(tls->context, no_passphrase);
    SSL_CTX_set_mode(tls->context, SSL_MODE_ENABLE_PARTIAL_WRITE |
                                       SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                       SSL_MODE_RELEASE_BUFFERS);
    return read_files(tls->context, options, problem);
}

void ofr_tls_free(struct ofr_tls *tls)
{
    SSL_CTX_free(tls->context);
    free(tls->server_name);
}

/* An IP address is matched against the certificate's addresses, and SNI must not carry one. */
static bool expect_name(SSL *client, const char *name)
{
    SSL_set_hostflags(client, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(client), name) ||
           (SSL_set1_host(client, name) && SSL_set_tlsext_host_name(client, name));
}

SSL *ofr_tls_client(const struct ofr_tls *tls, int fd, const char *host)
{
    SSL *client = SSL_new(tls->context);
    if (client && SSL_set_fd(client, fd) &&
        expect_name(client, tls->server_name ? tls->server_name : host)) {
        SSL_set_connect_state(client);
        return client;
    }
    SSL_free(client);
    return NULL;
}

struct ofr_problem ofr_tls_problem(SSL *client)
{
    long verdict = SSL_get_verify_result(client);
    /* These codes are the server's alerts, such as its refusal of our certificate. */
    bool alerted = ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_SSL &&
                   ERR_GET_REASON(ERR_peek_error()) > SSL_AD_REASON_OFFSET;
    const char *reason = take_reason();
    if (verdict != X509_V_OK)
        return ofr_problem(true, "its TLS certificate is bad: %s",
                           X509_verify_cert_error_string(verdict));
    return ofr_problem(alerted, "TLS failed: %s", reason);
}
