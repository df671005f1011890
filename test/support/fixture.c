#include "fixture.h"

#include <dirent.h>
#include <inttypes.h>
#include <sched.h>
#include <stdalign.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>

#include <oneflight/testing.h>

oneflight_options options;
oneflight_cache *cache;
struct script origin;
struct heap heap;

static oneflight_fake_clock *fake_clock;
static pthread_t test_thread;
static pid_t test_process;
static const char *current_way = "";

/* ---- Checks ---- */

void fail_at(const char *file, int line, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* A Criterion assertion jumps back into the test's own stack, so only that thread may fail. */
    if (getpid() == test_process && pthread_equal(pthread_self(), test_thread))
        cr_assert_fail("%s:%d: %s%s", file, line, message, current_way);
    (void)fprintf(stderr, "%s:%d: %s%s\n", file, line, message, current_way);
    abort();
}

void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected)
        fail_at(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void check_range(const char *file, int line, const char *what, int64_t actual, int64_t low,
                 int64_t high)
{
    if (actual < low || actual > high)
        fail_at(file, line, "%s is %" PRId64 ", not %" PRId64 " to %" PRId64, what, actual, low,
                high);
}

void check_text(const char *file, int line, const char *what, const char *actual,
                const char *expected)
{
    if (!actual || strcmp(actual, expected) != 0)
        fail_at(file, line, "%s is \"%s\", not \"%s\"", what, actual ? actual : "(null)", expected);
}

void check_result(const char *file, int line, oneflight_result result, oneflight_status status,
                  oneflight_source source, const char *text)
{
    check_equal(file, line, "the status", result.status, status);
    check_equal(file, line, "the source", result.source, source);
    if (!result.error_message)
        fail_at(file, line, "error_message is NULL");
    if (status != ONEFLIGHT_OK && (result.data || result.size))
        fail_at(file, line, "a result without a value has data");
    if (text) {
        check_text(file, line, "the value", result.data, text);
        if (result.size != strlen(text))
            fail_at(file, line, "the size of \"%s\" is %zu", text, result.size);
    }
    oneflight_release(&result);
}

void keep_awaiting(const char *file, int line, const char *what, int64_t *since)
{
    enum { PATIENCE_SECONDS = 30 };
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    if (*since == 0)
        *since = time.tv_sec;
    if (time.tv_sec - *since > PATIENCE_SECONDS)
        fail_at(file, line, "never became true: %s", what);
    /* Yielding instead would cost a whole time slice on a busy machine. */
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

/* ---- Threads ---- */

static pthread_mutex_t latch_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t latch_opened = PTHREAD_COND_INITIALIZER;

void latch_open(struct latch *latch)
{
    pthread_mutex_lock(&latch_mutex);
    latch->open = true;
    pthread_cond_broadcast(&latch_opened);
    pthread_mutex_unlock(&latch_mutex);
}

void latch_wait(struct latch *latch)
{
    pthread_mutex_lock(&latch_mutex);
    while (!latch->open)
        pthread_cond_wait(&latch_opened, &latch_mutex);
    pthread_mutex_unlock(&latch_mutex);
}

pthread_t spawn(void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)256 * 1024);
    CHECK_EQ(pthread_create(&thread, &attributes, run, argument), 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

void *join(pthread_t thread)
{
    void *value = NULL;
    CHECK_EQ(pthread_join(thread, &value), 0);
    return value;
}

struct worker {
    void (*run)(size_t index);
    size_t index;
    pthread_t thread;
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    worker->run(worker->index);
    return NULL;
}

void run_threads(size_t count, void (*run)(size_t index))
{
    struct worker *workers = calloc(count, sizeof *workers);
    CHECK(workers);
    for (size_t i = 0; i < count; i++) {
        workers[i] = (struct worker){.run = run, .index = i};
        workers[i].thread = spawn(run_worker, &workers[i]);
    }
    for (size_t i = 0; i < count; i++)
        join(workers[i].thread);
    free(workers);
}

int thread_count(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (const struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* ---- The allocator ---- */

/* Each block is preceded by its size. The counters are relaxed so that they order nothing, which
 * would hide races from the thread sanitizer. */
enum { BLOCK_HEADER = alignof(max_align_t) };

static void *allocate(size_t size, void *context)
{
    CHECK(context == &heap);
    if (atomic_load_explicit(&heap.refuse, memory_order_relaxed) || size > (size_t)1 << 30)
        return NULL;
    char *block = malloc(BLOCK_HEADER + size);
    CHECK(block);
    memcpy(block, &size, sizeof size);
    atomic_fetch_add_explicit(&heap.allocations, 1, memory_order_relaxed);
    size_t live = atomic_fetch_add_explicit(&heap.live, size, memory_order_relaxed) + size;
    size_t peak = atomic_load_explicit(&heap.peak, memory_order_relaxed);
    while (peak < live && !atomic_compare_exchange_weak_explicit(
                              &heap.peak, &peak, live, memory_order_relaxed, memory_order_relaxed))
        continue;
    return block + BLOCK_HEADER;
}

static void deallocate(void *data, size_t size, void *context)
{
    CHECK(context == &heap && data);
    char *block = (char *)data - BLOCK_HEADER;
    size_t allocated;
    memcpy(&allocated, block, sizeof allocated);
    CHECK_EQ(size, allocated);
    explicit_bzero(data, size); /* so that a use after free shows without a sanitizer too */
    atomic_fetch_sub_explicit(&heap.live, size, memory_order_relaxed);
    free(block);
}

/* ---- The cache ---- */

void run_test(void (*body)(void))
{
    static const oneflight_allocator counting = {allocate, deallocate, &heap};
    test_thread = pthread_self();
    test_process = getpid();
    fake_clock = oneflight_fake_clock_new(1000 * SECOND);
    CHECK(fake_clock);
    options = (oneflight_options)ONEFLIGHT_OPTIONS_INIT;
    options.loader = run_script;
    options.loader_context = &origin;
    options.allocator = &counting;
    oneflight_use_fake_clock(&options, fake_clock);
    body();
    free_cache();
    oneflight_fake_clock_free(fake_clock);
}

void open_cache(void)
{
    free_cache();
    origin.calls = 0;
    origin.latch.open = false;
    CHECK_OK(oneflight_new(&options, &cache));
}

void free_cache(void)
{
    oneflight_free(cache);
    cache = NULL;
    CHECK_RANGE(heap.live, 0, heap.may_lose);
}

void use_real_time(void)
{
    options.clock = NULL;
    options.manual_maintenance = false;
}

bool open_for_way(enum way way)
{
    static const char *const names[] = {" (PLAIN)", " (TIMED)", " (ASYNC)", " (BATCHED)", ""};
    current_way = names[way];
    open_cache();
    return way < WAYS;
}

int64_t now(void)
{
    return oneflight_now(cache);
}

void jump(oneflight_duration by)
{
    oneflight_fake_clock_advance(fake_clock, by);
}

void advance(oneflight_duration by)
{
    jump(by);
    oneflight_maintain(cache);
}

oneflight_stats stats(void)
{
    oneflight_stats figures = ONEFLIGHT_STATS_INIT;
    CHECK_OK(oneflight_get_stats(cache, &figures));
    return figures;
}

void settle(void)
{
    AWAIT(stats().unfinished == 0);
}

/* ---- Loaders ---- */

void destroy_object(void *object)
{
    CHECK_EQ(++((struct object *)object)->destroyed, 1);
}

void await_destruction(struct object *object)
{
    AWAIT((oneflight_maintain(cache), object->destroyed));
    CHECK_EQ(object->destroyed, 1);
}

static oneflight_status answer(struct script *script, int call, oneflight_load *load)
{
    if (script->takes)
        jump(script->takes);
    if (script->ttl)
        oneflight_load_set_ttl(load, script->ttl);
    if (script->status == ONEFLIGHT_ELOAD)
        return oneflight_load_fail(load, 42, "origin down");
    if (script->status != ONEFLIGHT_OK)
        return script->status;
    if (script->object)
        return oneflight_load_set_object(load, script->object, script->size, destroy_object);
    if (script->size) {
        static const char zeros[2 * 1000 * 1000];
        CHECK(script->size <= sizeof zeros);
        return oneflight_load_set(load, zeros, script->size);
    }
    char text[16];
    (void)snprintf(text, sizeof text, "v%d", call + 1);
    const char *value = script->value ? script->value : text;
    return oneflight_load_set(load, value, strlen(value));
}

oneflight_status run_script(oneflight_load *load, void *context)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct script *script = context;
    /* Read first: the test may change the script as soon as it sees the call. */
    bool held = script->held, pending = script->pending;

    pthread_mutex_lock(&mutex);
    int call = script->calls;
    if (call < SCRIPT_LOADS) {
        script->loads[call] = load;
        script->threads[call] = pthread_self();
        (void)snprintf(script->keys[call], sizeof script->keys[call], "%s",
                       oneflight_load_key(load, NULL));
    }
    script->calls++;
    pthread_mutex_unlock(&mutex);

    if (held)
        latch_wait(&script->latch);
    return pending ? ONEFLIGHT_PENDING : answer(script, call, load);
}

void finish_load(struct script *script, int call)
{
    AWAIT(script->calls > call);
    oneflight_load_finish(script->loads[call], answer(script, call, script->loads[call]));
}

void *finish_first_load(void *unused)
{
    finish_load(&origin, 0);
    return unused;
}

/* ---- Calls ---- */

oneflight_request complete_request(oneflight_request request)
{
    request.struct_size = sizeof request;
    if (request.key_size == 0)
        request.key_size = strlen(request.key);
    if (request.timeout == 0)
        request.timeout = FOREVER;
    return request;
}

const char *numbered(size_t number)
{
    static _Thread_local char key[] = "k0000000";
    for (size_t i = sizeof key - 2; i > 0; i--, number /= 10)
        key[i] = (char)('0' + number % 10);
    return key;
}

/* A result needs no initialising, so none here starts out as zeros. */
static oneflight_result garbage(void)
{
    oneflight_result result;
    memset(&result, 0xa5, sizeof result);
    return result;
}

oneflight_result get(const char *key)
{
    oneflight_result result = garbage();
    oneflight_status status = oneflight_get(cache, key, strlen(key), &result);
    CHECK_EQ(result.status, status);
    return result;
}

oneflight_result get_with(oneflight_request request)
{
    oneflight_result result = garbage();
    oneflight_status status = oneflight_get_with(cache, &request, &result);
    CHECK_EQ(result.status, status);
    return result;
}

oneflight_result peek(const char *key)
{
    oneflight_result result = garbage();
    oneflight_status status = oneflight_peek(cache, key, strlen(key), &result);
    CHECK_EQ(result.status, status);
    return result;
}

void set(const char *key, const char *text, oneflight_duration ttl)
{
    CHECK_OK(oneflight_set(cache, key, strlen(key), text, strlen(text), ttl));
}

void set_with(oneflight_request request, const char *text)
{
    CHECK_OK(oneflight_set_with(cache, &request, text, strlen(text)));
}

void set_object(const char *key, struct object *object, size_t weight)
{
    CHECK_OK(oneflight_set_object(cache, key, strlen(key), object, weight, destroy_object, 0));
}

void invalidate(const char *key)
{
    CHECK_OK(oneflight_invalidate(cache, key, strlen(key)));
}

bool is_cached(const char *key)
{
    oneflight_result result = peek(key);
    bool found = result.status == ONEFLIGHT_OK;
    oneflight_release(&result);
    return found;
}

int64_t expiry_of(oneflight_result result)
{
    int64_t expires_at = result.expires_at;
    CHECK_OK(result.status);
    oneflight_release(&result);
    return expires_at;
}

oneflight_result get_by(enum way way, oneflight_request request)
{
    if (way == TIMED && request.timeout == FOREVER)
        request.timeout = 1000 * ONEFLIGHT_HOUR;
    if (way != BATCHED)
        return get_with(request);
    oneflight_result result = garbage();
    oneflight_status status = oneflight_get_many(cache, &request, 1, &result);
    CHECK(status == ONEFLIGHT_OK || status == result.status);
    return result;
}

static void end_call(struct call *call, oneflight_result result)
{
    static atomic_int ended;
    call->result = result;
    call->rank = atomic_fetch_add_explicit(&ended, 1, memory_order_relaxed);
    CHECK_EQ(++call->done, 1);
}

static void call_back(oneflight_result *result, void *context)
{
    struct call *call = context;
    call->thread = pthread_self();
    end_call(call, *result);
}

static void *make_call(void *argument)
{
    struct call *call = argument;
    end_call(call, get_by(call->way, call->request));
    return NULL;
}

static uint64_t decided_gets(void)
{
    oneflight_stats figures = stats();
    return figures.hits + figures.joins + figures.leads;
}

void start(struct call *call, enum way way, oneflight_request request)
{
    *call = (struct call){.way = way, .request = request};
    if (way == ASYNC) {
        oneflight_result result = garbage();
        oneflight_status status = oneflight_get_async(cache, &request, &result, call_back, call);
        call->went_pending = status == ONEFLIGHT_PENDING;
        if (!call->went_pending) {
            CHECK_EQ(result.status, status);
            end_call(call, result);
        }
        return;
    }
    uint64_t before = decided_gets();
    call->thread = spawn(make_call, call);
    AWAIT(call->done || decided_gets() > before);
}

oneflight_result outcome(struct call *call)
{
    AWAIT(call->done);
    if (call->way != ASYNC)
        join(call->thread);
    return call->result;
}
