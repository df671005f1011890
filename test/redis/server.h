/* A real redis-server of the test's own, on a Unix socket in a temporary folder. */
#ifndef TEST_REDIS_SERVER_H
#define TEST_REDIS_SERVER_H

#include <criterion/criterion.h>
#include <hiredis.h>
#include <stdint.h>
#include <sys/types.h>

#define PATIENCE (20 * INT64_C(1000000000))

/* Waits for what another thread or process is about to bring about. */
#define EVENTUALLY(condition)                                                                      \
    for (int64_t give_up = real_now() + PATIENCE; !(condition); nap())                             \
    cr_assert(real_now() < give_up, "never happened: %s", #condition)

int64_t real_now(void);
void nap(void);

/* Runs a program that dies with the test. `input` and `output` may be -1. */
pid_t spawn(const char *const *arguments, int input, int output);

/* A port on loopback that nobody listens on, reserved until the test ends. */
int free_port(void);

struct server {
    char folder[64], socket[80], url[96];
    int port;     /* set it, ahead of the start, to listen on loopback too */
    int bus_port; /* likewise, to be a node of a cluster */
    pid_t pid;
    redisContext *admin;
};

/* Starts it, or starts it again with the files that it left. */
void server_start(struct server *server);
void server_kill(struct server *server);
void server_remove(struct server *server);

/* These fail the test on an error. The first returns the reply if it is an integer. */
long long server_run(struct server *server, const char *format, ...);
redisReply *server_reply(struct server *server, const char *format, ...);
bool server_says(struct server *server, const char *command, const char *text);

#endif
