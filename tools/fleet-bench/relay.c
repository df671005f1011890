/* Relays connections to a local Redis, as a network would. */
#include "relay.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

struct direction {
    int from, to;
    unsigned delay_us;
};

static void *forward(void *argument)
{
    struct direction *way = argument;
    char bytes[65536];
    for (ssize_t size; (size = read(way->from, bytes, sizeof bytes)) > 0;) {
        usleep(way->delay_us);
        if (send(way->to, bytes, (size_t)size, MSG_NOSIGNAL) != size)
            break;
    }
    shutdown(way->to, SHUT_RDWR);
    free(way);
    return NULL;
}

static void start_forwarding(struct direction way)
{
    pthread_t thread;
    struct direction *copy = malloc(sizeof *copy);
    if (!copy)
        err(1, "relay");
    *copy = way;
    setsockopt(way.to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (pthread_create(&thread, NULL, forward, copy) != 0)
        errx(1, "cannot start a thread");
    pthread_detach(thread);
}

static struct sockaddr_in address_of(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

pid_t relay_start(int *from, int to, unsigned delay_us)
{
    struct sockaddr_in near = address_of(0), far = address_of(to);
    socklen_t size = sizeof near;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&near, size) != 0 || listen(listener, 16) != 0 ||
        getsockname(listener, (struct sockaddr *)&near, &size) != 0)
        err(1, "the relay cannot listen");
    *from = ntohs(near.sin_port);
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid > 0) {
        close(listener);
        return pid;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        int client = accept(listener, NULL, NULL), server = socket(AF_INET, SOCK_STREAM, 0);
        if (client < 0 || connect(server, (struct sockaddr *)&far, sizeof far) != 0)
            err(1, "the relay cannot reach port %d", to);
        start_forwarding((struct direction){client, server, delay_us});
        start_forwarding((struct direction){server, client, delay_us});
    }
}
