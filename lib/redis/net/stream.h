/* A nonblocking socket, with or without TLS. Only the loop's thread reads and writes, for it has
 * SIGPIPE blocked. */
#ifndef OF_REDIS_STREAM_H
#define OF_REDIS_STREAM_H

#include "redis/net/tls.h"
#include "redis/runtime/loop.h"

#include <sys/socket.h>

struct ofr_address {
    struct sockaddr_storage storage;
    socklen_t size;
};

struct ofr_stream {
    struct ofr_watch watch; /* its fd is -1 while closed */
    SSL *tls;
    bool wants_room; /* the last read or write stopped for want of room to write */
    bool hung_up;    /* the problem is that the server closed the connection */
    struct ofr_problem problem;
};

/* Begins to connect. `host` is for the certificate. On failure the stream is closed. */
OFR_LOCKED bool ofr_stream_open(struct ofr_stream *stream, const struct ofr_address *address,
                                const struct ofr_tls *tls, const char *host);
OFR_LOCKED void ofr_stream_close(struct ofr_stream *stream);

/* In a new child. It sends nothing and leaves epoll alone, for the parent goes on using both. */
OFR_LOCKED void ofr_stream_disown(struct ofr_stream *stream);

/* These return the number of bytes, 0 if they would block, or -1 with the `problem`. A write that
 * gave 0 has to be repeated with the same bytes, or with more behind them. */
OFR_LOCKED ssize_t ofr_stream_read(struct ofr_stream *stream, char *buffer, size_t size);
OFR_LOCKED ssize_t ofr_stream_write(struct ofr_stream *stream, const char *data, size_t size);

#endif
