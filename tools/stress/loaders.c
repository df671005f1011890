/* Loaders of every kind. Each asks a fake database, and swaps the answer for one with a record. */
#include "stress.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LOADS_OF_A_KEY = 4 };

typedef struct query {
    struct query *next;
    oneflight_load *load;
    bool lends;     /* its loader has called the cache */
    uint64_t owner; /* for its outcome's record */
    key *key;
    unsigned given_tags;
    uint64_t began;
    record *previous; /* or NULL */
    load_outcome outcome;
} query;

/* ---- Inputs ---- */

static bool retain_input(void *copy)
{
    input *given = copy;
    if (one_in(stress.plan.faults))
        return false;
    given->retained = need(malloc(sizeof *given->retained));
    *given->retained = key_index(given->key);
    counter_add(&stress.inputs, 1);
    if (given->in_use)
        counter_add(given->in_use, 1);
    return true;
}

static void release_input(void *copy)
{
    input *given = copy;
    CHECK(given->retained, "an input was released twice, or without a retain");
    free(given->retained);
    given->retained = NULL;
    if (given->in_use)
        counter_add(given->in_use, -1);
    counter_add(&stress.inputs, -1);
}

static void check_tags(const query *running, const input *given)
{
    unsigned tags = running->given_tags;
    const record *old = running->previous;
    if (!oneflight_load_is_refresh(running->load, NULL))
        CHECK(tags == given->tags, "a load does not carry the tags of its leader");
    else if (old && !old->inherits && !counter_read(&old->keeps))
        CHECK(tags == (given->tags | (old->tags & ~old->added_tags)),
              "a refresh does not carry the tags of the old value and of its get");
    else
        CHECK((tags & given->tags) == given->tags, "a refresh lacks a tag of its get");
}

/* Other checks take the library's word for a load's tags, and for whether it is beaten. */
static void check_input(const query *running)
{
    size_t size;
    const input *given = oneflight_load_input(running->load, &size);
    if (!given)
        return;
    CHECK(size == sizeof *given && given->key == running->key && given->retained &&
              *given->retained == key_index(running->key),
          "the load of key %u has the wrong input", key_index(running->key));
    /* A load that is beaten before it starts takes the tags of the get that revives it. */
    bool overtaken = writes_to(running->key, ALL_TAGS, false) > given->writes_ended;
    if (!overtaken)
        check_tags(running, given);
    if (running->previous)
        age_check(&given->floors, running->previous, "a loader a previous value");
    CHECK(!oneflight_load_beaten(running->load) ||
              writes_to(running->key, ALL_TAGS, false) > given->writes_ended ||
              counter_read(&running->key->private_loads) || counter_read(&stress.close_begun) ||
              stress.plan.faults,
          "the load of key %u was beaten without a write", key_index(running->key));
}

/* ---- The two ends of every load ---- */

static unsigned tags_of(const oneflight_load *load)
{
    unsigned tags = 0;
    const char *name;
    for (size_t i = 0; (name = oneflight_load_tag(load, i)); i++)
        tags |= tag_bit(name);
    return tags;
}

static record *previous_of(const query *running)
{
    size_t size;
    const void *data = oneflight_load_previous(running->load, &size);
    return data ? value_check(running->key, data, size) : NULL;
}

/* A load that has started never comes back to life. So if two are live now, both were when the
 * second began. Nested and private loads do not wait for their key's other loads. */
static void check_crowd(const key *of, const oneflight_load *load)
{
    unsigned in_time = 1;
    bool two_live = false;
    for (const query *other = of->queries; other; other = other->next) {
        two_live |= is_live(other->load) && is_live(load);
        in_time += oneflight_load_time_left(other->load) > 0;
    }
    if (counter_read(&of->private_loads))
        return;
    CHECK(!two_live, "key %u has two live loads", key_index(of));
    CHECK(stress.plan.nesting || in_time <= MOST_LOADS_OF_A_KEY || !oneflight_load_time_left(load),
          "key %u has %u loads at once", key_index(of), in_time);
}

static query *query_begin(oneflight_load *load)
{
    const plan *chosen = &stress.plan;
    size_t size;
    const char *name = oneflight_load_key(load, &size);
    CHECK(name[size] == '\0', "a load's key lacks its NUL");
    query *running = need(malloc(sizeof *running));
    *running = (query){
        .load = load,
        .key = key_named(name, size),
        .given_tags = tags_of(load),
        .began = stamp(),
        .outcome = {.deadline = ONEFLIGHT_FOREVER, .refusals = counter_read(&stress.refusals)}};
    running->previous = previous_of(running);
    check_input(running);
    counter_add(&stress.tally.loads, 1);
    CHECK(!oneflight_load_is_refresh(load, NULL) || plan_may_refresh(chosen),
          "a refresh ran that no option asked for");

    counter_add(&stress.running_loads, 1);
    uint64_t permits = counter_add(&stress.load_permits, 1);
    CHECK(!chosen->options.max_loads || permits <= chosen->options.max_loads,
          "more than max_loads loads ran at once");

    key *of = running->key;
    pthread_mutex_lock(&of->mutex);
    check_crowd(of, load);
    running->next = of->queries;
    of->queries = running;
    budget_load_begins(of, load);
    pthread_mutex_unlock(&of->mutex);
    return running;
}

static record *outcome_new(const query *running, const key *of)
{
    record *outcome = record_new(of, tags_of(running->load));
    outcome->owner = running->owner;
    outcome->added_tags = outcome->tags & ~running->given_tags;
    counter_raise(&outcome->born, running->began);
    return outcome;
}

static oneflight_status keep_value(query *running)
{
    record *value = running->previous;
    running->outcome.kept = true;
    counter_add(&value->keeps, 1);
    counter_raise(&value->born, running->began);
    record_ttl(value, oneflight_load_ttl(running->load));
    running->outcome.oversize = value->weight == plan_oversize(&stress.plan);
    oneflight_status status = oneflight_load_keep(running->load);
    CHECK(status == ONEFLIGHT_OK || lacked_memory(status), "keep gave \"%s\"",
          oneflight_strerror(status));
    return status;
}

static record *value_new(const query *running, const key *of)
{
    record *value = outcome_new(running, of);
    record_ttl(value, oneflight_load_ttl(running->load));
    value->deadline = running->outcome.deadline;
    value->stale_limit = oneflight_load_stale_limit(running->load);
    return value;
}

/* It reserves half of the bytes first, and those have to survive the second reservation. */
static oneflight_status fill_in_place(oneflight_load *load, const unsigned char *bytes, size_t size)
{
    size_t filled = 0;
    for (size_t wanted = size / 2; filled < size; filled = wanted, wanted = size) {
        unsigned char *room = oneflight_load_reserve(load, wanted);
        CHECK(room || stress.plan.faults, "a reservation failed with memory to spare");
        if (!room)
            return ONEFLIGHT_ENOMEM;
        memcpy(room + filled, bytes + filled, wanted - filled);
    }
    return ONEFLIGHT_OK;
}

static oneflight_status give_value(query *running)
{
    oneflight_load *load = running->load;
    if (stress.plan.jobs && running->previous && one_in(3))
        return keep_value(running);
    record *value = value_new(running, running->key);
    running->outcome.oversize = running->outcome.kept = false;
    if (one_in(3)) {
        void *object = object_new(value);
        running->outcome.oversize = value->weight == plan_oversize(&stress.plan);
        return oneflight_load_set_object(load, object, value->weight, object_destroy);
    }
    unsigned char bytes[MAX_VALUE];
    value_write(value, bytes);
    return one_in(4) ? fill_in_place(load, bytes, value->size)
                     : oneflight_load_set(load, bytes, value->size);
}

/* The row is as old as the load, so the reads will tell if it has undone a write. */
static void offer_row(const query *running)
{
    key *of = any_key();
    record *row = value_new(running, of);
    unsigned char bytes[MAX_VALUE];
    value_write(row, bytes);
    counter_add(&of->renewals.begun, 1);
    oneflight_status status =
        oneflight_load_also_set(running->load, of->bytes, of->size, bytes, row->size);
    counter_add(&of->renewals.ended, 1);
    CHECK(status == ONEFLIGHT_OK || lacked_memory(status), "also_set gave \"%s\"",
          oneflight_strerror(status));
}

/* Only a load with an input knows whose it is. Most keys stay shared, and keep their budget. */
static void perhaps_make_private(query *running)
{
    const input *given = oneflight_load_input(running->load, NULL);
    if (!stress.plan.privacy || !given || key_index(running->key) % 3 || !one_in(3))
        return;
    running->owner = given->get;
    counter_add(&running->key->private_loads, 1);
    oneflight_load_set_private(running->load, one_in(2) ? 0 : milliseconds_up_to(10));
}

static oneflight_status give_failure(const query *running)
{
    int code = record_number(outcome_new(running, running->key));
    char message[32];
    snprintf(message, sizeof message, "%d went wrong", code);
    return oneflight_load_fail(running->load, code, message);
}

static void perhaps_add_tag(oneflight_load *load)
{
    if (!stress.plan.jobs || !one_in(4))
        return;
    unsigned tag = below(TAGS);
    oneflight_status status = oneflight_load_add_tag(load, tag_names[tag]);
    CHECK(status == ONEFLIGHT_OK ? tags_of(load) >> tag & 1 : lacked_memory(status),
          "a load does not have the tag that was added");
}

static void vary_lifetime(query *running)
{
    oneflight_load *load = running->load;
    if (one_in(8))
        oneflight_load_set_ttl(load, any_ttl());
    if (one_in(8)) {
        running->outcome.deadline = oneflight_now(stress.cache) + milliseconds_up_to(20);
        oneflight_load_expire_by(load, running->outcome.deadline);
    }
    if (stress.plan.jobs && one_in(6))
        oneflight_load_limit_stale(load, one_in(2) ? 0 : milliseconds_up_to(50));
    if (one_in(4))
        oneflight_load_set_cost(load, milliseconds_up_to(1000));
}

static oneflight_status answer(query *running, oneflight_status status)
{
    oneflight_load *load = running->load;
    perhaps_add_tag(load);
    perhaps_make_private(running);
    if (status == ONEFLIGHT_ELOAD && one_in(20))
        oneflight_load_pause_origin(load, milliseconds_up_to(3));
    if (status == ONEFLIGHT_NOT_FOUND)
        counter_raise(&running->key->missing_at, running->began);
    if (status == ONEFLIGHT_ELOAD)
        return give_failure(running);
    if (status != ONEFLIGHT_OK)
        return status;

    size_t size;
    const void *row = oneflight_load_value(load, &size);
    CHECK(row && !oneflight_load_is_object(load) && key_named(row, size) == running->key,
          "a load does not hold the row that it was given");
    if (stress.plan.calm)
        return give_value(running);
    vary_lifetime(running);
    /* A value that is replaced, or followed by a failure, has to be destroyed as well. */
    status = give_value(running);
    if (one_in(20))
        status = one_in(2) ? give_value(running) : give_failure(running);
    if (stress.plan.jobs && one_in(4))
        offer_row(running);
    return status;
}

static oneflight_status query_end(query *running, oneflight_status status)
{
    key *of = running->key;
    status = running->outcome.status = answer(running, status);
    running->outcome.tags = tags_of(running->load);
    check_input(running);
    CHECK(previous_of(running) == running->previous, "a load's previous value has changed");

    pthread_mutex_lock(&of->mutex);
    budget_load_ends(of, running->load, &running->outcome);
    query **link = &of->queries;
    while (*link != running)
        link = &(*link)->next;
    *link = running->next;
    pthread_mutex_unlock(&of->mutex);
    if (!running->lends)
        counter_add(&stress.load_permits, -1);
    free(running);
    counter_add(&stress.running_loads, -1);
    return status;
}

static void on_query_finished(oneflight_load *load, oneflight_status status, void *running)
{
    oneflight_load_finish(load, query_end(running, status));
}

/* The hook runs when the origin's call is already over. Setting it can fail for want of memory. */
static void end_query_in_hook(query *running)
{
    oneflight_status status;
    while ((status = oneflight_load_on_finish(running->load, on_query_finished, running)))
        CHECK(lacked_memory(status), "on_finish gave \"%s\"", oneflight_strerror(status));
}

/* ---- Loaders ---- */

static bool goes_pending(void)
{
    return below(100) < stress.plan.stepped;
}

static oneflight_status load_one(oneflight_load *load, void *unused)
{
    (void)unused;
    const plan *chosen = &stress.plan;
    bool may_block = !chosen->options.nonblocking_loader;
    if (may_block && !chosen->calm && !chosen->options.interceptor && !self.must_survive &&
        !self.depth && one_in(100)) {
        counter_add(&stress.exits, 1);
        pthread_exit(NULL);
    }

    call_begin();
    query *running = query_begin(load);
    call_end();
    if (reentry_begin(4)) {
        running->lends = true;
        counter_add(&stress.load_permits, -1);
        if (may_block && !one_in(4))
            get_nested();
        else
            operate_without_blocking();
        reentry_end();
    }
    if (goes_pending()) {
        end_query_in_hook(running);
        return oneflight_fake_db_stepped_loader(load, any_replica());
    }
    oneflight_status status = query_end(running, oneflight_fake_db_loader(load, any_replica()));
    if (!one_in(8))
        return status;
    oneflight_load_finish(load, status);
    return ONEFLIGHT_PENDING;
}

static void begin_queries(oneflight_load *const *loads, size_t count)
{
    CHECK(count > 0, "a batch is empty");
    for (size_t i = 0; i < count; i++)
        end_query_in_hook(query_begin(loads[i]));
}

static void begin_batch(oneflight_load *const *loads, size_t count)
{
    size_t most = stress.plan.options.max_batch_size;
    CHECK(!most || count <= most, "a batch has more than max_batch_size keys");
    call_begin();
    begin_queries(loads, count);
    call_end();
}

static void ask_database(oneflight_load *const *loads, size_t count)
{
    if (goes_pending())
        oneflight_fake_db_stepped_batch_loader(loads, count, any_replica());
    else
        oneflight_fake_db_batch_loader(loads, count, any_replica());
}

static void load_batch(oneflight_load *const *loads, size_t count, void *unused)
{
    (void)unused;
    begin_batch(loads, count);
    ask_database(loads, count);
}

/* This is the batch loader for ONEFLIGHT_BATCH_DONE_ON_RETURN. It may leave out the last load. */
static void load_batch_before_returning(oneflight_load *const *loads, size_t count, void *unused)
{
    (void)unused;
    begin_batch(loads, count);
    if (!stress.plan.calm && one_in(3))
        count--;
    if (count > 0)
        oneflight_fake_db_batch_loader(loads, count, any_replica());
}

typedef struct deferred_load {
    task task;
    oneflight_load *load;
} deferred_load;

static void proceed_later(task *job)
{
    oneflight_load_proceed(&((deferred_load *)job)->load, 1);
    free(job);
}

static void intercept(oneflight_load *const *loads, size_t count, void *unused)
{
    (void)unused;
    if (one_in(4)) {
        begin_queries(loads, count);
        ask_database(loads, count);
    } else if (one_in(2)) {
        oneflight_load_proceed(loads, count);
    } else {
        for (size_t i = 0; i < count; i++) {
            deferred_load *job = need(malloc(sizeof *job));
            *job = (deferred_load){.task.run = proceed_later, .load = loads[i]};
            task_post(&job->task);
        }
    }
}

void loaders_install(oneflight_options *options)
{
    options->loader = load_one;
    if (!one_in(3))
        options->batch_loader = load_batch;
    if (!options->nonblocking_loader && one_in(3)) {
        options->batch_loader = load_batch_before_returning;
        options->flags |= ONEFLIGHT_BATCH_DONE_ON_RETURN;
    }
    if (one_in(5))
        options->interceptor = intercept;
}

void loaders_equip(oneflight_request *request, input *storage, const expectation *expected,
                   unsigned tags)
{
    if (one_in(6))
        request->loader = load_one;
    if (one_in(3))
        return;
    *storage = (input){.key = expected->key,
                       .get = expected->began,
                       .writes_ended = writes_to(expected->key, ALL_TAGS, true),
                       .tags = tags,
                       .floors = expected->hard};
    request->input = storage;
    request->input_size = sizeof *storage;
    request->input_retain = retain_input;
    request->input_release = release_input;
}
