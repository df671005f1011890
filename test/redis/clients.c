/* Starts the client processes, and exchanges lines with them. */
#include "clients.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

void tell(struct client *client, const char *line)
{
    cr_assert_gt(dprintf(client->input, "%s\n", line), 0);
}

void expect(struct client *client, const char *expected)
{
    char line[256] = "";
    if (fgets(line, sizeof line, client->output))
        line[strcspn(line, "\n")] = '\0';
    cr_assert_str_eq(line, expected, "the client said \"%s\", not \"%s\"", line, expected);
}

struct client start(const char *program, const char *threads, const char *lease_ms)
{
    int input[2], output[2];
    cr_assert_eq(pipe2(input, O_CLOEXEC), 0);
    cr_assert_eq(pipe2(output, O_CLOEXEC), 0);
    const char *arguments[] = {program, redis.url, threads, lease_ms, NULL};
    struct client client = {spawn(arguments, input[0], output[1]), input[1],
                            fdopen(output[0], "r")};
    close(input[0]);
    close(output[1]);
    expect(&client, "ready");
    return client;
}

void stop(struct client *client, int expected_status)
{
    int status;
    close(client->input);
    cr_assert_eq(waitpid(client->pid, &status, 0), client->pid);
    cr_assert_eq(status, expected_status);
    fclose(client->output);
}

static bool is_absent(struct client *client)
{
    char line[16];
    tell(client, "peek");
    cr_assert_not_null(fgets(line, sizeof line, client->output));
    return strcmp(line, "absent\n") == 0;
}

void await_absent(struct client *client)
{
    EVENTUALLY(is_absent(client));
}
