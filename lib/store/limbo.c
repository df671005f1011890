#include "store/limbo.h"

#include "sys/reader.h"

enum {
    COLLECT_BYTES = 16 * 1024, /* spreads the cost of scanning the threads' records */
    STRIPE_BYTES = 256 * 1024, /* a stripe's bound, plus the stored bytes over STORED_SHARE */
    STORED_SHARE = 64,
    BATCH = 192,
    PINNED_BATCH = 32,
    /* About 50 ms. Past that a reader is taken to be stopped, and a store adds its entry anyway. */
    MAX_YIELDS = 512,
    /* A listener that removes values makes more work, possibly without end. */
    DRAIN_ROUNDS = 8,
};

/* The limbos whose chores this thread is in the middle of. A listener or destructor that writes to
 * its cache leaves the new chores to the loop that called it, so that they do not nest. */
struct doing_chores {
    const struct of_limbo *limbo;
    const struct doing_chores *outer;
};
static OF_THREAD_LOCAL const struct doing_chores *doing_chores;

static bool in_chores(const struct of_limbo *limbo)
{
    for (const struct doing_chores *doing = doing_chores; doing; doing = doing->outer)
        if (doing->limbo == limbo)
            return true;
    return false;
}

/* Weights can be any number, and their sums must not wrap. */
static uint64_t bytes_of(struct of_entry *entry)
{
    size_t charge = of_entry_charge(entry);
    return charge < UINT32_MAX ? charge : UINT32_MAX;
}

static uint64_t put_locked(struct of_stripe *stripe, struct of_entries *list,
                           struct of_entry *entry) OF_REQUIRES(stripe->lock)
{
    uint64_t bytes = bytes_of(entry);
    of_entries_push(list, entry);
    stripe->bytes += bytes;
    return bytes;
}

static struct of_entry *take_locked(struct of_stripe *stripe, struct of_entries *list)
    OF_REQUIRES(stripe->lock)
{
    struct of_entry *entry = of_entries_pop(list);
    if (entry)
        stripe->bytes -= bytes_of(entry);
    return entry;
}

void of_limbo_init(struct of_limbo *limbo, const oneflight_allocator *allocator,
                   oneflight_listener *listener, void *listener_context)
{
    limbo->allocator = allocator;
    limbo->listener = listener;
    limbo->listener_context = listener_context;
    of_errands_init(&limbo->errands);
    for (int i = 0; i < OF_STRIPES; i++) {
        limbo->stripes[i] = (struct of_stripe){.collect_at = COLLECT_BYTES};
        of_mutex_init(&limbo->stripes[i].lock);
        of_list_init(&limbo->stripes[i].reporting);
    }
}

void of_limbo_destroy(struct of_limbo *limbo)
{
    for (int i = 0; i < OF_STRIPES; i++)
        of_mutex_destroy(&limbo->stripes[i].lock);
}

struct of_debt of_limbo_retire(struct of_limbo *limbo, struct of_entries *entries)
{
    struct of_debt debt = {.count = entries->count};
    if (!debt.count)
        return debt;
    const struct of_reader *reader = of_reader();
    struct of_stripe *stripe = &limbo->stripes[reader ? reader->number % OF_STRIPES : 0];
    uint64_t ticket = of_epoch_ticket();
    of_lock(&stripe->lock);
    for (struct of_entry *entry; (entry = of_entries_pop(entries));) {
        entry->gone.stamp = ticket;
        debt.bytes += put_locked(stripe, entry->policy ? &stripe->chores : &stripe->waiting, entry);
    }
    /* A store that is waiting at the bound keeps moving collect_at on. */
    if (stripe->chores.count || stripe->bytes >= stripe->collect_at || stripe->bytes > STRIPE_BYTES)
        debt.stripe = stripe;
    of_unlock(&stripe->lock);
    return debt;
}

/* Lets go of the lock for the call. */
static void report_locked(struct of_limbo *limbo, struct of_stripe *stripe, struct of_entry *entry)
    OF_REQUIRES(stripe->lock)
{
    uint64_t ticket = entry->gone.stamp;
    oneflight_removal why = (oneflight_removal)(entry->policy - OF_REPORT);
    entry->policy = 0;
    of_list_append(&stripe->reporting, &entry->link);
    of_unlock(&stripe->lock);
    struct of_callout callout = of_callout_begin();
    limbo->listener(of_entry_key(entry), entry->key_size, of_entry_data(entry),
                    of_entry_size(entry), why, limbo->listener_context);
    of_callout_end(callout);
    of_lock(&stripe->lock);
    of_unlink(&entry->link);
    entry->gone.stamp = ticket;
    put_locked(stripe, &stripe->waiting, entry);
}

/* Returns how many it did. */
static size_t do_chores(struct of_limbo *limbo, struct of_stripe *stripe, size_t most)
{
    if (in_chores(limbo))
        return 0;
    struct doing_chores doing = {limbo, doing_chores};
    doing_chores = &doing;
    size_t done = 0;
    of_lock(&stripe->lock);
    for (struct of_entry *entry; done < most && (entry = take_locked(stripe, &stripe->chores));
         done++) {
        if (entry->policy >= OF_REPORT) {
            report_locked(limbo, stripe, entry);
            continue;
        }
        of_unlock(&stripe->lock);
        of_entry_release(limbo->allocator, entry);
        of_lock(&stripe->lock);
    }
    of_unlock(&stripe->lock);
    doing_chores = doing.outer;
    return done;
}

static bool has_destructor(struct of_entry *entry)
{
    return entry->flags & OF_ENTRY_OBJECT && of_entry_box(entry)->destroy;
}

/* Moves on one batch of the entries whose grace period is over, and looks again at some pinned
 * ones. Returns the bytes that stopped waiting. */
static uint64_t collect(struct of_limbo *limbo, struct of_stripe *stripe)
{
    void *batch[BATCH + PINNED_BATCH];
    size_t count = 0;
    of_lock(&stripe->lock);
    uint64_t before = stripe->bytes;
    uint64_t over = stripe->waiting.count ? of_epoch_poll(of_epoch_ticket()) : 0;
    while (count < BATCH && stripe->waiting.count && stripe->waiting.first->gone.stamp <= over)
        batch[count++] = take_locked(stripe, &stripe->waiting);
    uint64_t collected = before - stripe->bytes;
    stripe->collect_at = count == BATCH ? 0 : stripe->bytes + COLLECT_BYTES;
    for (int i = 0; i < PINNED_BATCH && stripe->pinned.count; i++)
        batch[count++] = of_entries_pop(&stripe->pinned);
    of_unlock(&stripe->lock);
    if (!count)
        return 0;

    bool pinned[BATCH + PINNED_BATCH];
    of_pins_find(batch, count, pinned);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (pinned[i] || has_destructor(batch[i])) {
            pinned[kept] = pinned[i];
            batch[kept++] = batch[i];
        } else {
            of_entry_release(limbo->allocator, batch[i]);
        }
    }
    if (kept) {
        of_lock(&stripe->lock);
        for (size_t i = 0; i < kept; i++) {
            if (pinned[i])
                of_entries_push(&stripe->pinned, batch[i]);
            else
                put_locked(stripe, &stripe->chores, batch[i]);
        }
        of_unlock(&stripe->lock);
    }
    return collected;
}

struct stripe_state {
    size_t chores, waiting, pinned;
    uint64_t bytes, collect_at;
};

static struct stripe_state state_of(struct of_stripe *stripe)
{
    of_lock(&stripe->lock);
    struct stripe_state state = {stripe->chores.count, stripe->waiting.count, stripe->pinned.count,
                                 stripe->bytes, stripe->collect_at};
    of_unlock(&stripe->lock);
    return state;
}

/* A stripe whose threads have gone idle still holds what their results pinned, however large. */
static void help_another(struct of_limbo *limbo)
{
    static OF_THREAD_LOCAL unsigned turn;
    struct of_stripe *stripe = &limbo->stripes[turn++ % OF_STRIPES];
    if (state_of(stripe).pinned) {
        collect(limbo, stripe);
        do_chores(limbo, stripe, BATCH + PINNED_BATCH);
    }
}

void of_limbo_pay(struct of_limbo *limbo, struct of_debt debt, uint64_t stored_bytes)
{
    struct of_stripe *stripe = debt.stripe;
    if (!stripe)
        return;
    struct of_errand errand;
    of_errand_begin(&limbo->errands, &errand);
    do_chores(limbo, stripe, debt.count + BATCH);

    const uint64_t bound = STRIPE_BYTES + stored_bytes / STORED_SHARE;
    struct stripe_state state = state_of(stripe);
    uint64_t paid = 0;
    unsigned yields = 0;
    for (bool due = state.bytes >= state.collect_at || state.bytes > bound; due;) {
        uint64_t collected = collect(limbo, stripe);
        do_chores(limbo, stripe, BATCH + PINNED_BATCH);
        paid += collected;
        state = state_of(stripe);
        due = paid < debt.bytes && state.waiting &&
              (collected || (state.bytes > bound && yields < MAX_YIELDS));
        if (due && !collected)
            of_yield(yields++);
    }
    if (paid)
        help_another(limbo);
    of_errand_end(&limbo->errands, &errand);
}

/* Goes once through what the stripe held. False if it ran no chore, so that nothing new came. */
static bool drain_stripe(struct of_limbo *limbo, struct of_stripe *stripe)
{
    struct stripe_state state = state_of(stripe);
    size_t done = state.chores ? do_chores(limbo, stripe, state.chores) : 0;
    size_t pinned_batches = (state.pinned + PINNED_BATCH - 1) / PINNED_BATCH;
    size_t batches = pinned_batches + (state.waiting + done + BATCH - 1) / BATCH;
    for (size_t i = 0; i < batches; i++) {
        if (!collect(limbo, stripe) && i >= pinned_batches)
            break;
        done += do_chores(limbo, stripe, BATCH + PINNED_BATCH);
    }
    return done > 0;
}

void of_limbo_drain(struct of_limbo *limbo)
{
    bool again = true;
    for (int round = 0; again && round < DRAIN_ROUNDS; round++) {
        again = false;
        for (int i = 0; i < OF_STRIPES; i++)
            again |= drain_stripe(limbo, &limbo->stripes[i]);
    }
}

void of_limbo_flush(struct of_limbo *limbo)
{
    for (int i = 0; i < OF_STRIPES; i++)
        do_chores(limbo, &limbo->stripes[i], SIZE_MAX);
    for (int i = 0; i < OF_STRIPES; i++) {
        struct of_stripe *stripe = &limbo->stripes[i];
        of_lock(&stripe->lock);
        for (struct of_entry *entry; (entry = take_locked(stripe, &stripe->waiting)) ||
                                     (entry = of_entries_pop(&stripe->pinned));)
            put_locked(stripe, &stripe->chores, entry);
        for (struct of_link *link; (link = of_list_pop(&stripe->reporting));)
            put_locked(stripe, &stripe->chores, OF_CONTAINER(link, struct of_entry, link));
        of_unlock(&stripe->lock);
        do_chores(limbo, stripe, SIZE_MAX);
    }
}
