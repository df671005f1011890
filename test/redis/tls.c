/* The tier works through TLS, and verifies the server's certificate and name. */
#include "fleet.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int tls_port;

/* In the server's folder, which is the working directory. Each has a ".key" beside it. */
static void make_certificate(const char *file, const char *signer, const char *names)
{
    char command[512];
    snprintf(command, sizeof command,
             OPENSSL
             " req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
             "-subj /CN=%s -out %s -keyout %s.key -addext subjectAltName=%s %s 2>>openssl.log",
             file, file, file, names, signer);
    run_program((const char *[]){"sh", "-c", command, NULL});
}

static void set_up(void)
{
    fleet_set_up();
    cr_assert_eq(chdir(redis.folder), 0);
    make_certificate("ca", "", "DNS:ca");
    make_certificate("server", "-CA ca -CAkey ca.key", "DNS:localhost");
    server_kill(&redis);
    tls_port = free_port();
    snprintf(redis.settings, sizeof redis.settings,
             "tls-port %d\ntls-cert-file server\ntls-key-file server.key\ntls-ca-cert-file ca\n"
             "tls-auth-clients optional",
             tls_port);
    server_start(&redis);
    USE_URL("rediss://localhost:%d", tls_port);
    shared.tls_ca_file = "ca";
}

TestSuite(tls, .init = set_up, .fini = fleet_tear_down, .timeout = 60);

Test(tls, a_fleet_works_through_it)
{
    static char large[3 << 20];
    memset(large, 'x', sizeof large - 1);
    put("large", large);
    shared.max_value_size = sizeof large;
    oneflight_redis *a = join();
    USE_URL("valkeys://localhost:%d", tls_port);
    oneflight_redis *b = join();
    expect_get(a, "large", NULL, large);
    expect_get(b, "large", NULL, large);
    cr_assert_eq(queries(), 1);
    cr_assert_eq(oneflight_redis_invalidate(a, "large", 5), ONEFLIGHT_OK);
    EVENTUALLY(!holds(b, "large"));

    server_run(&redis, "CLIENT KILL TYPE pubsub");
    await_return(a, 1);
    signal(SIGPIPE, SIG_DFL);
    server_kill(&redis);
    expect_get(a, "key", NULL, "v1");
}

Test(tls, the_default_trust_is_openssls)
{
    shared.tls_ca_file = NULL;
    expect_refusal("certificate is bad");
    setenv("SSL_CERT_FILE", "ca", 1);
    cr_assert(stats_of(join()).connected);

    make_certificate("other", "", "DNS:localhost");
    shared.tls_ca_file = "other"; /* takes its place */
    expect_refusal("certificate is bad");
}

Test(tls, the_name_is_verified)
{
    USE_URL("rediss://127.0.0.1:%d", tls_port);
    expect_refusal("IP address mismatch");
    shared.tls_server_name = "another.invalid";
    expect_refusal("ostname mismatch");
    shared.tls_server_name = "localhost";
    cr_assert(stats_of(join()).connected);

    make_certificate("numeric", "-CA ca -CAkey ca.key", "IP:127.0.0.1");
    server_run(&redis, "CONFIG SET tls-cert-file numeric tls-key-file numeric.key");
    shared.tls_server_name = NULL;
    cr_assert(stats_of(join()).connected);
    USE_URL("rediss://localhost:%d", tls_port);
    expect_refusal("ostname mismatch");
}

Test(tls, a_certificate_that_turns_bad_leaves_the_tier_offline)
{
    oneflight_redis *a = join();
    make_certificate("other", "", "DNS:localhost");
    server_run(&redis, "CONFIG SET tls-cert-file other tls-key-file other.key");
    server_run(&redis, "CLIENT KILL TYPE pubsub");
    EVENTUALLY(complains_of(a, "certificate is bad"));
    expect_get(a, "key", NULL, "v1");
    cr_assert(!stats_of(a).connected && server_run(&redis, "EXISTS {t}:v:key") == 0);
}

Test(tls, a_client_certificate_is_presented)
{
    server_run(&redis, "CONFIG SET tls-auth-clients yes");
    expect_refusal("certificate required");
    make_certificate("client", "-CA ca -CAkey ca.key", "DNS:client");
    shared.tls_cert_file = "client";
    shared.tls_key_file = "client.key";
    cr_assert(stats_of(join()).connected);

    run_program((const char *[]){"sh", "-c", "cat client.key client >both", NULL});
    shared.tls_cert_file = "both";
    shared.tls_key_file = NULL;
    cr_assert(stats_of(join()).connected);
}

Test(tls, a_file_that_cannot_be_used_is_named)
{
    shared.tls_cert_file = "missing";
    expect_refusal("tls_cert_file missing: No such file");
    shared.tls_cert_file = "server";
    shared.tls_key_file = "ca.key";
    expect_refusal("tls_key_file");
    shared.tls_ca_file = "conf";
    expect_refusal("tls_ca_file");
}

Test(tls, there_is_no_falling_back_on_plain_text)
{
    listen_on_loopback();
    USE_URL("rediss://:s3cret@localhost:%d", redis.port);
    shared.timeout = 200 * MS;
    oneflight_redis *a = join();
    expect_get(a, "key", NULL, "v1");
    cr_assert(!stats_of(a).connected && complains_of(a, "Redis at localhost"));
    cr_assert_not(server_says(&redis, "INFO commandstats", "auth"));
}

/* This server shows the right certificate only to a client that names it, and then talks nonsense.
 */
Test(tls, the_name_is_sent)
{
    char address[32];
    int port = free_port();
    snprintf(address, sizeof address, "127.0.0.1:%d", port);
    int sink = open("openssl.log", O_WRONLY | O_CLOEXEC);
    char command[256];
    snprintf(command, sizeof command,
             "exec " OPENSSL " s_server -quiet -rev -accept %s -cert ca -key ca.key "
             "-servername localhost -cert2 server -key2 server.key 2>&1",
             address);
    pid_t server = spawn((const char *[]){"sh", "-c", command, NULL}, -1, sink);
    USE_URL("rediss://localhost:%d", port);
    oneflight_redis *a = join();
    EVENTUALLY(complains_of(a, "Protocol error"));
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
    close(sink);
}
