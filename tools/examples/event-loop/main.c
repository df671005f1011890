/* An HTTP server on one thread: a libuv loop drives the cache, libpq and libmicrohttpd. */
#include "common/deadline.h"
#include "common/protocol.h"
#include "common/recording.h"
#include "common/restart.h"
#include "loader.h"

#include <err.h>
#include <libpq-fe.h>
#include <signal.h>
#include <string.h>

struct app {
    struct settings settings;
    oneflight_origin *origin;
    oneflight_cache *cache;
    oneflight_queue *queue;
    struct revalidations *revalidations;
    struct pool *pool;
    struct http_server http;
    uv_poll_t queue_watcher, http_watcher;
    uv_prepare_t before_sleep;
    uv_timer_t alarm;
    uv_signal_t sigterm, sigint, sigusr1;
    struct recording recording;
};

/* ---- Requests ---- */

/* The queue calls this, so it runs on the loop's thread and never inside oneflight_get_async. */
static void on_result(oneflight_result *result, void *context)
{
    struct http_request *request = context;
    request->result = *result;
    request->resumed = true;
    MHD_resume_connection(request->connection); /* route is called again */
}

static enum MHD_Result get_row(struct http_request *request, struct app *app, const char *path)
{
    struct row_id id;
    oneflight_duration timeout;
    const char *problem = parse_timeout(request, &app->settings, &timeout);
    if (!problem)
        problem = parse_row_id(path, &id);
    if (problem)
        return http_reply_error(request, MHD_HTTP_BAD_REQUEST, problem);
    if (request->resumed)
        return reply_row(request, &id, app->cache, app->revalidations);

    struct row_key key;
    oneflight_request get = row_request(&id, &key, timeout);
    get.queue = app->queue;
    oneflight_result result;
    if (oneflight_get_async(app->cache, &get, &result, on_result, request) == ONEFLIGHT_PENDING) {
        MHD_suspend_connection(request->connection);
        return MHD_YES;
    }
    request->result = result;
    return reply_row(request, &id, app->cache, app->revalidations);
}

static enum MHD_Result route(struct http_request *request, void *context)
{
    struct app *app = context;
    if (strcmp(request->path, "/metrics") == 0)
        return reply_metrics(request, app->cache);
    const char *rest = path_after(request, "/rows/");
    if (!rest)
        return http_reply_error(request, MHD_HTTP_NOT_FOUND,
                                "the routes are /rows/TENANT/NAME and /metrics");
    if (!http_is_read(request))
        return http_reply_bad_method(request, "GET, HEAD");
    return get_row(request, app, rest);
}

/* ---- The loop ---- */

static void on_queue(uv_poll_t *watcher, int error, int events)
{
    (void)error, (void)events;
    struct app *app = watcher->loop->data;
    oneflight_queue_run(app->queue);
}

/* These two only wake the loop, which then comes round to before_sleep. */
static void on_http(uv_poll_t *watcher, int error, int events)
{
    (void)watcher, (void)error, (void)events;
}

static void on_alarm(uv_timer_t *timer)
{
    (void)timer;
}

static void before_sleep(uv_prepare_t *handle)
{
    struct app *app = handle->loop->data;
    MHD_run(app->http.daemon);
    if (http_drained(&app->http))
        uv_stop(handle->loop);

    /* Maintenance comes last, so that it knows the deadlines of the gets that were just made. */
    int sleep = whole_milliseconds(oneflight_maintain(app->cache));
    MHD_UNSIGNED_LONG_LONG http_sleep;
    if (MHD_get_timeout(app->http.daemon, &http_sleep) && http_sleep < (unsigned)sleep)
        sleep = (int)http_sleep;
    if (app->http.drain_deadline && milliseconds_until(app->http.drain_deadline) < sleep)
        sleep = milliseconds_until(app->http.drain_deadline);
    uv_timer_start(&app->alarm, on_alarm, (uint64_t)sleep, 0);
}

/* libuv calls this from the loop, and not from the signal handler. */
static void on_signal(uv_signal_t *handle, int number)
{
    struct app *app = handle->loop->data;
    if (number == SIGUSR1)
        recording_toggle(&app->recording, app->cache, &app->settings);
    else if (!app->http.drain_deadline)
        http_drain(&app->http, &app->settings);
}

static void must(int error)
{
    if (error)
        errx(1, "cannot set up the event loop: %s", uv_strerror(error));
}

static void start(struct app *app, uv_loop_t *loop)
{
    app->queue = oneflight_queue_new();
    app->revalidations = revalidations_new(settings_longest_wait(&app->settings));
    app->pool = pool_new(loop, &app->settings, app->revalidations);
    app->origin = settings_origin_new(&app->settings);
    if (!app->queue || !app->revalidations || !app->pool || !app->origin)
        errx(1, "out of memory or descriptors");

    oneflight_options options = settings_cache_options(&app->settings);
    options.loader = pool_load;
    options.loader_context = app->pool; /* which is freed after the cache */
    options.nonblocking_loader = true;  /* no loader threads */
    options.manual_maintenance = true;  /* and no timer thread */
    options.origin = app->origin;       /* loads wait there, so the pool needs no queue */
    oneflight_status status = oneflight_new(&options, &app->cache);
    if (status != ONEFLIGHT_OK)
        errx(1, "cannot make the cache: %s", oneflight_strerror(status));

    must(uv_poll_init(loop, &app->queue_watcher, oneflight_queue_fd(app->queue)));
    must(uv_poll_start(&app->queue_watcher, UV_READABLE, on_queue));
    must(uv_timer_init(loop, &app->alarm));
    must(uv_prepare_init(loop, &app->before_sleep));
    must(uv_prepare_start(&app->before_sleep, before_sleep));
    must(uv_signal_init(loop, &app->sigterm));
    must(uv_signal_start(&app->sigterm, on_signal, SIGTERM));
    must(uv_signal_init(loop, &app->sigint));
    must(uv_signal_start(&app->sigint, on_signal, SIGINT));
    must(uv_signal_init(loop, &app->sigusr1));
    must(uv_signal_start(&app->sigusr1, on_signal, SIGUSR1));
}

static void serve(struct app *app, uv_loop_t *loop)
{
    int http_fd = MHD_get_daemon_info(app->http.daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    must(uv_poll_init(loop, &app->http_watcher, http_fd));
    must(uv_poll_start(&app->http_watcher, UV_READABLE, on_http));
    uv_run(loop, UV_RUN_DEFAULT);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

/* oneflight_free waits for the loads, and only this thread can finish them. Hence the order: close
 * the cache, finish its loads, deliver the last callbacks, release the results, and then free. */
static void stop(struct app *app, uv_loop_t *loop)
{
    oneflight_close(app->cache);
    pool_close(app->pool);
    oneflight_queue_run(app->queue);

    uv_walk(loop, close_handle, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    if (app->http.daemon) {
        MHD_run(app->http.daemon);
        http_stop(&app->http);
    }
    oneflight_free(app->cache);
    oneflight_origin_free(app->origin);
    oneflight_queue_free(app->queue);
    pool_free(app->pool);
    revalidations_free(app->revalidations);
}

/* Connecting is left to the first load, but a URL that can never work is refused now. */
static bool url_is_valid(const char *url)
{
    if (!url) {
        warnx("--postgres URL is required");
        return false;
    }
    char *error = NULL;
    PQconninfoOption *parsed = PQconninfoParse(url, &error);
    bool valid = parsed != NULL;
    if (!valid)
        warnx("--postgres: %s", error ? error : "out of memory");
    PQconninfoFree(parsed);
    PQfreemem(error);
    return valid;
}

int main(int argc, char **argv)
{
    struct app app = {.http = {.handler = route, .context = &app}};
    int exit_code = 2;
    if (settings_parse(&app.settings, argc, argv, (struct poptOption[]){POPT_TABLEEND}) &&
        url_is_valid(app.settings.postgres)) {
        (void)signal(SIGPIPE, SIG_IGN);
        uv_loop_t loop = {.data = &app};
        must(uv_loop_init(&loop));
        start(&app, &loop);
        bool saves = restart_restore(app.cache, &app.settings);
        exit_code = 1;
        if (http_start(&app.http, &app.settings, MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME)) {
            serve(&app, &loop);
            exit_code = 0;
        }
        if (saves && !restart_save(app.cache, &app.settings))
            exit_code = 1;
        stop(&app, &loop);
    }
    settings_free(&app.settings);
    return exit_code;
}
