/* Starts, queries and stops the Redis servers of a test. */
#include "server.h"

#include <fcntl.h>
#include <ftw.h>
#include <netinet/in.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int64_t real_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void nap(void)
{
    usleep(1000);
}

pid_t spawn(const char *const *arguments, int input, int output)
{
    enum { PREFIX = 3, ROOM = 64 };
    const char *command[ROOM] = {"setpriv", "--pdeathsig", "KILL"};
    for (size_t i = 0; arguments[i]; i++) {
        cr_assert_lt(PREFIX + i + 1, ROOM);
        command[PREFIX + i] = arguments[i];
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (input >= 0)
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (output >= 0)
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t pid;
    int error = posix_spawnp(&pid, command[0], &actions, NULL, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    cr_assert_eq(error, 0, "cannot run %s: %s", command[0], strerror(error));
    return pid;
}

void run_program(const char *const *arguments)
{
    int status;
    pid_t pid = spawn(arguments, -1, -1);
    cr_assert(waitpid(pid, &status, 0) == pid && status == 0, "%s has failed", arguments[0]);
}

int free_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    /* It stays bound, which keeps out all but a server that asks for this very port. */
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert_eq(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    cr_assert_eq(bind(fd, (struct sockaddr *)&address, size), 0);
    cr_assert_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    return ntohs(address.sin_port);
}

static bool answers(struct server *server)
{
    redisFree(server->admin);
    server->admin = redisConnectUnix(server->socket);
    redisReply *reply = server->admin->err ? NULL : redisCommand(server->admin, "PING");
    bool ready = reply && reply->type == REDIS_REPLY_STATUS;
    freeReplyObject(reply);
    return ready;
}

void server_start(struct server *server)
{
    if (!server->folder[0]) {
        strncpy(server->folder, "/tmp/oneflight-redis-XXXXXX", sizeof server->folder);
        cr_assert_not_null(mkdtemp(server->folder));
        snprintf(server->socket, sizeof server->socket, "%s/socket", server->folder);
        snprintf(server->url, sizeof server->url, "unix://%s", server->socket);
    }
    char path[96];
    snprintf(path, sizeof path, "%s/conf", server->folder);
    FILE *file = fopen(path, "we");
    cr_assert_not_null(file);
    fprintf(file, "dir %s\nlogfile log\nunixsocket %s\nbind 127.0.0.1\nport %d\n", server->folder,
            server->socket, server->port);
    if (!server->sentinel)
        fputs("save \"\"\nhz 100\nrepl-diskless-sync-delay 0\n", file);
    if (server->bus_port)
        fprintf(file, "cluster-enabled yes\ncluster-port %d\n", server->bus_port);
    fprintf(file, "%s\n", server->settings);
    cr_assert_eq(fclose(file), 0);
    const char *program = getenv("REDIS_SERVER");
    const char *arguments[] = {program ? program : REDIS_SERVER, path,
                               server->sentinel ? "--sentinel" : NULL, NULL};
    server->pid = spawn(arguments, -1, -1);
    EVENTUALLY(answers(server));
    fcntl(server->admin->fd, F_SETFD, FD_CLOEXEC);
}

void server_kill(struct server *server)
{
    if (server->pid > 0) {
        kill(server->pid, SIGKILL);
        waitpid(server->pid, NULL, 0);
    }
    redisFree(server->admin);
    server->admin = NULL;
    server->pid = 0;
}

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void server_remove(struct server *server)
{
    server_kill(server);
    if (server->folder[0])
        nftw(server->folder, remove_file, 4, FTW_DEPTH | FTW_PHYS);
}

static redisReply *checked(redisReply *reply, const char *format)
{
    if (!reply || reply->type == REDIS_REPLY_ERROR) {
        cr_assert_fail("%s: %s", format, reply ? reply->str : "no reply");
        abort();
    }
    return reply;
}

redisReply *server_reply(struct server *server, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    redisReply *reply = redisvCommand(server->admin, format, arguments);
    va_end(arguments);
    return checked(reply, format);
}

long long server_run(struct server *server, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    redisReply *reply = redisvCommand(server->admin, format, arguments);
    va_end(arguments);
    long long number = checked(reply, format)->integer;
    freeReplyObject(reply);
    return number;
}

bool server_says(struct server *server, const char *command, const char *text)
{
    redisReply *reply = server_reply(server, command);
    bool found = strstr(reply->str, text) != NULL;
    freeReplyObject(reply);
    return found;
}

long long figure_in(const char *text, const char *name)
{
    const char *found = strstr(text, name);
    return found ? strtoll(found + strlen(name), NULL, 10) : 0;
}

long long server_figure(struct server *server, const char *command, const char *name)
{
    redisReply *reply = server_reply(server, command);
    long long figure = figure_in(reply->str, name);
    freeReplyObject(reply);
    return figure;
}

void server_start_replica(struct server *replica, struct server *primary)
{
    replica->port = free_port();
    server_start(replica);
    server_run(replica, "REPLICAOF 127.0.0.1 %d", primary->port);
    EVENTUALLY(server_says(replica, "INFO replication", "master_link_status:up") &&
               server_says(primary, "INFO replication", "state=online"));
}
