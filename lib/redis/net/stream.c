/* Connects, reads and writes a nonblocking socket, through TLS if it has that. */
#include "redis/net/stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <unistd.h>

/* An `error` of 0 stands for the end of the stream. */
static ssize_t fail(struct ofr_stream *stream, int error)
{
    stream->hung_up = !error || error == ECONNRESET || error == EPIPE;
    stream->problem =
        ofr_problem(false, "%s", error ? strerror(error) : "it closed the connection");
    return -1;
}

bool ofr_stream_open(struct ofr_stream *stream, const struct ofr_address *address,
                     const struct ofr_tls *tls, const char *host)
{
    int family = address->storage.ss_family;
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) {
        fail(stream, errno);
        return false;
    }
    stream->watch.fd = fd;
    stream->watch.writable = true;
    if (family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    bool begun = connect(fd, (const struct sockaddr *)&address->storage, address->size) == 0 ||
                 errno == EINPROGRESS;
    if (!begun || !ofr_watch_add(&stream->watch))
        fail(stream, errno);
    else if (tls->context && !(stream->tls = ofr_tls_client(tls, fd, host)))
        fail(stream, ENOMEM);
    else
        return true;
    ofr_stream_close(stream);
    return false;
}

void ofr_stream_close(struct ofr_stream *stream)
{
    SSL_free(stream->tls);
    stream->tls = NULL;
    if (stream->watch.fd >= 0)
        ofr_watch_remove(&stream->watch);
    ofr_stream_disown(stream);
}

void ofr_stream_disown(struct ofr_stream *stream)
{
    if (stream->watch.fd >= 0)
        close(stream->watch.fd);
    stream->watch.fd = -1;
}

static ssize_t plain_result(struct ofr_stream *stream, ssize_t result)
{
    if (result > 0)
        return result;
    return result < 0 && errno == EAGAIN ? 0 : fail(stream, result < 0 ? errno : 0);
}

static ssize_t tls_result(struct ofr_stream *stream, int result)
{
    int cause = errno, error = SSL_get_error(stream->tls, result);
    stream->wants_room = error == SSL_ERROR_WANT_WRITE;
    if (result > 0)
        return result;
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return 0;
    if (error != SSL_ERROR_SSL)
        return fail(stream, error == SSL_ERROR_SYSCALL ? cause : 0);
    stream->problem = ofr_tls_problem(stream->tls);
    return -1;
}

ssize_t ofr_stream_read(struct ofr_stream *stream, char *buffer, size_t size)
{
    if (!stream->tls) {
        stream->wants_room = false;
        return plain_result(stream, recv(stream->watch.fd, buffer, size, 0));
    }
    ERR_clear_error();
    return tls_result(stream, SSL_read(stream->tls, buffer, (int)size));
}

ssize_t ofr_stream_write(struct ofr_stream *stream, const char *data, size_t size)
{
    if (!stream->tls) {
        ssize_t sent = plain_result(stream, send(stream->watch.fd, data, size, MSG_NOSIGNAL));
        stream->wants_room = sent == 0;
        return sent;
    }
    ERR_clear_error();
    return tls_result(stream, SSL_write(stream->tls, data, (int)size));
}
