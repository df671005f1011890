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

/* Runs one to its end, and fails the test unless it succeeds. */
void run_program(const char *const *arguments);

/* A port on loopback that nobody listens on, reserved until the test ends. */
int free_port(void);

struct server {
    char folder[64], socket[80], url[96];
    /* These may be set ahead of the start. */
    int port;           /* to listen on loopback too */
    int bus_port;       /* to be a node of a cluster */
    bool sentinel;      /* to be one */
    char settings[512]; /* lines for its configuration */
    pid_t pid;
    redisContext *admin;
};

/* Starts it, or starts it again with the files that it left. The program is $REDIS_SERVER, or the
 * one that the build has found. */
void server_start(struct server *server);
void server_kill(struct server *server);
void server_remove(struct server *server);

/* These fail the test on an error. The first returns the reply if it is an integer. */
long long server_run(struct server *server, const char *format, ...);
redisReply *server_reply(struct server *server, const char *format, ...);
bool server_says(struct server *server, const char *command, const char *text);

/* The number after `name` in the text; 0 if there is none. */
long long figure_in(const char *text, const char *name);

/* The number after `name` in the answer to a command such as INFO; 0 if there is none. */
long long server_figure(struct server *server, const char *command, const char *name);

/* Starts `replica` and waits until it has all of the primary's data, which needs a port. */
void server_start_replica(struct server *replica, struct server *primary);

#endif
