/* Fleets of real processes; client.c says how they are steered. */
#include "fleet.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

FLEET_SUITE(processes);

enum { FLEET = 16 };

struct client {
    pid_t pid;
    int input;
    FILE *output;
};

static void tell(struct client *client, const char *line)
{
    cr_assert_gt(dprintf(client->input, "%s\n", line), 0);
}

static void expect(struct client *client, const char *expected)
{
    char line[256] = "";
    if (fgets(line, sizeof line, client->output))
        line[strcspn(line, "\n")] = '\0';
    cr_assert_str_eq(line, expected, "the client said \"%s\", not \"%s\"", line, expected);
}

static struct client start(const char *threads, const char *lease_ms)
{
    int input[2], output[2];
    cr_assert_eq(pipe2(input, O_CLOEXEC), 0);
    cr_assert_eq(pipe2(output, O_CLOEXEC), 0);
    const char *arguments[] = {CLIENT, redis.url, threads, lease_ms, NULL};
    struct client client = {spawn(arguments, input[0], output[1]), input[1],
                            fdopen(output[0], "r")};
    close(input[0]);
    close(output[1]);
    expect(&client, "ready");
    return client;
}

/* A sanitizer's report in the client shows in its status. */
static void stop(struct client *client, int expected_status)
{
    int status;
    close(client->input);
    cr_assert_eq(waitpid(client->pid, &status, 0), client->pid);
    cr_assert_eq(status, expected_status);
    fclose(client->output);
}

static void await_waiters(long long count)
{
    enum { OTHER_FIELDS = 5 };
    EVENTUALLY(server_run(&redis, "HLEN {t}:l:key") == OTHER_FIELDS + count);
}

Test(processes, sixteen_of_32_threads_each_make_one_query)
{
    struct client clients[FLEET];
    struct pollfd outputs[FLEET];
    for (int i = 0; i < FLEET; i++) {
        clients[i] = start("32", "60000");
        outputs[i] = (struct pollfd){fileno(clients[i].output), POLLIN, 0};
    }
    for (int i = 0; i < FLEET; i++)
        tell(&clients[i], "get");
    await_waiters(FLEET - 1);
    cr_assert_eq(poll(outputs, FLEET, -1), 1);
    for (int i = 0; i < FLEET; i++) {
        if (outputs[i].revents) {
            expect(&clients[i], "query");
            tell(&clients[i], "v1");
        }
    }
    for (int i = 0; i < FLEET; i++)
        expect(&clients[i], "got v1"); /* and not "query" */
    for (int i = 0; i < FLEET; i++)
        stop(&clients[i], 0);
}

/* The holder stops renewing, and the waiter takes over and shares "new". */
static void take_over_from(struct client *holder, int signal)
{
    struct client waiter = start("4", "60000");
    tell(holder, "get");
    expect(holder, "query");
    tell(&waiter, "get");
    kill(holder->pid, signal);
    expect(&waiter, "query");
    tell(&waiter, "new");
    expect(&waiter, "got new");
    stop(&waiter, 0);
}

Test(processes, a_killed_holder_is_replaced_before_its_lease_ends)
{
    struct client holder = start("4", "3600000");
    take_over_from(&holder, SIGKILL);
    stop(&holder, SIGKILL);
    cr_assert_eq(server_run(&redis, "EXISTS {t}:l:key"), 0);
    EXPECT_ANSWER(begin(join(), "key"), "new");
}

Test(processes, a_holder_paused_past_its_lease_overwrites_nothing)
{
    struct client holder = start("1", "300");
    take_over_from(&holder, SIGSTOP);
    kill(holder.pid, SIGCONT);
    tell(&holder, "old");
    expect(&holder, "got old");
    tell(&holder, "get");
    expect(&holder, "got new");
    stop(&holder, 0);
    EXPECT_ANSWER(begin(join(), "key"), "new");
}

Test(processes, all_are_answered_when_redis_is_killed_in_mid_load)
{
    struct client holder = start("1", "60000"), waiter = start("1", "60000");
    tell(&holder, "get");
    expect(&holder, "query");
    tell(&waiter, "get");
    await_waiters(1);
    server_kill(&redis);
    expect(&waiter, "query");
    tell(&waiter, "new");
    expect(&waiter, "got new");
    tell(&holder, "old");
    expect(&holder, "got old");
    stop(&holder, 0);
    stop(&waiter, 0);
}

static bool has_subscribers(long long count)
{
    redisReply *reply = server_reply(&redis, "PUBSUB NUMSUB {t}:0:all");
    bool found = reply->element[1]->integer == count;
    freeReplyObject(reply);
    return found;
}

Test(processes, a_forked_child_holds_nothing_until_it_has_its_own_connections)
{
    struct client client = start("1", "60000");
    tell(&client, "get");
    expect(&client, "query");
    tell(&client, "v1");
    expect(&client, "got v1");

    tell(&client, "fork");
    expect(&client, "child");
    tell(&client, "peek");
    expect(&client, "absent");
    cr_assert(has_subscribers(1));
    tell(&client, "get");
    expect(&client, "got v1");
    cr_assert(has_subscribers(2));
    tell(&client, "peek");
    expect(&client, "held");
    tell(&client, "exit");

    expect(&client, "parent");
    EVENTUALLY(has_subscribers(1));
    tell(&client, "get");
    expect(&client, "got v1");
    stop(&client, 0);
}
