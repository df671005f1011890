/*
 * The policy has two queues of values and a ghost; docs/eviction.md has the reasons.
 *
 *   new key ─► small FIFO: young │ old ── used while old ─► main CLOCK
 *                                   └── not used ─► ghost ◄─ no credit left ─┘
 *
 * Eviction by cost is the same policy with entries of unequal worth. Eviction by recency has the
 * main queue alone, and its own hand (recency.h). Under every policy, negative entries
 * are in a separate CLOCK, so that the store can have them displace each other.
 *
 * Time is counted in new keys and told in ticks, of which TICKS make up one capacity. An entry's
 * stamp has the low bits of the tick of its last known use. A stamp that has wrapped costs a wrong
 * guess, and nothing else.
 */
#include "store/policy.h"

#include "sys/compiler.h"
#include "sys/hash.h"

/* A ghost's note: the tick of the key's last use, or FROM_MAIN and the main tick of its eviction.
 */
enum { NOTE_TICK_BITS = OF_GHOST_NOTE_BITS - 1, FROM_MAIN = 1 << NOTE_TICK_BITS };

enum { CLOCK_FRACTION_BITS = 40, MAIN_CLOCK_FRACTION_BITS = 32 - NOTE_TICK_BITS, SHARE_BITS = 30 };

enum {
    TICKS = 12,
    NEAR_TICKS = 1, /* a key that returns this soon would have stayed in a slightly longer queue */
    MAX_MOVES = 32,
    TYPICAL_MAX_CREDIT = 4,
    FIRST_SHARE = (1 << SHARE_BITS) / 50,
    MIN_SHARE = (1 << SHARE_BITS) / 100,
    MAX_SHARE = (1 << SHARE_BITS) / 10 * 9,
    MIN_SHARE_STEPS = 512, /* in a small cache, steps of a whole entry would be mostly noise */
    CREDIT_SAMPLES = 1024,
    TRUST_STEP = 64,
    MAX_TRUST = 16 * TRUST_STEP,
};

/* The extra credit for each multiple of the typical worth beyond the first, in quarters. */
enum bonus {
    UNUSED_BONUS = 3,
    ENTRY_BONUS = 4,
    RETURN_BONUS = 8,
    USE_BONUS = 8,
    LIMIT_BONUS = 32,
};

static unsigned at_most(unsigned value, unsigned limit)
{
    return value < limit ? value : limit;
}

static unsigned tick(const struct of_policy *policy)
{
    return (unsigned)(policy->clock >> CLOCK_FRACTION_BITS);
}

/* ---- Worth and credit ---- */

/* What the entry seems to be worth, by the one cost that is known of it. */
OF_INLINE unsigned appraise(struct of_policy *policy, struct of_entry *entry, bool is_new)
{
    if (policy->eviction != ONEFLIGHT_EVICTION_COST)
        return OF_TYPICAL;
    return of_worth(&policy->costs.scale, entry, policy->by_size, is_new);
}

static unsigned if_trusted(const struct of_policy *policy, unsigned worth)
{
    return policy->costs.trust >= 0 ? worth : OF_TYPICAL;
}

OF_INLINE unsigned worth_of(struct of_policy *policy, struct of_entry *entry)
{
    return policy->costs.trust >= 0 ? appraise(policy, entry, false) : OF_TYPICAL;
}

static unsigned bonus(unsigned worth, enum bonus quarters)
{
    if (worth <= OF_TYPICAL)
        return 0;
    return at_most(((worth - OF_TYPICAL) * quarters + 2 * OF_TYPICAL) / (4 * OF_TYPICAL),
                   OF_MAX_CREDIT);
}

OF_INLINE unsigned credit_after_use(struct of_policy *policy, struct of_entry *entry)
{
    unsigned worth = worth_of(policy, entry), credit = of_standing(entry) - OF_MAIN;
    credit += worth >= OF_TYPICAL / 2;
    if (worth <= OF_TYPICAL)
        return at_most(credit, TYPICAL_MAX_CREDIT);
    return at_most(credit + bonus(worth, USE_BONUS),
                   at_most(TYPICAL_MAX_CREDIT + bonus(worth, LIMIT_BONUS), OF_MAX_CREDIT));
}

/* ---- Victims ---- */

static size_t small_target(const struct of_policy *policy)
{
    size_t target = (size_t)((uint64_t)policy->queues.count * policy->share >> SHARE_BITS);
    return target ? target : 1;
}

/* What a hand does to an entry: it turns a use into credit, or else takes one credit. False if the
 * entry had neither, and so can be evicted. */
static bool survives_hand(struct of_policy *policy, struct of_entry *entry)
{
    if (of_take_use(entry))
        of_set_standing(entry, OF_MAIN + credit_after_use(policy, entry), tick(policy));
    else if (of_standing(entry) > OF_MAIN)
        entry->policy--;
    else
        return false;
    return true;
}

/* Moves a hand to an entry that can be evicted. If the moves run out first, it returns the one with
 * the least credit of those that it passed. */
OF_NOINLINE static struct of_entry *turn_hand(struct of_policy *policy, struct of_link **hand,
                                              int moves)
{
    struct of_entry *entry = of_queued(*hand), *poorest = entry;
    for (; moves && survives_hand(policy, entry); moves--) {
        if (of_standing(entry) < of_standing(poorest))
            poorest = entry;
        if (of_is_value(entry))
            policy->costs.credit_sum +=
                of_standing(entry) - OF_MAIN - policy->costs.credit_sum / CREDIT_SAMPLES;
        entry = of_queued(entry->link.next);
    }
    *hand = &entry->link;
    return moves ? entry : poorest;
}

/* Whether an entry that nobody has read again is dear enough for main even so. Its worth has to be
 * about a third of the mean credit there, or dear keys that are read once would fill a small cache.
 */
static bool is_worth_a_chance(const struct of_policy *policy, unsigned worth)
{
    return worth >= OF_DEAR && worth * CREDIT_SAMPLES >= 5 * policy->costs.credit_sum;
}

/* Chooses among the values, and also gives what the victim seems to be worth. */
static struct of_entry *choose_victim(struct of_policy *policy, unsigned *appraisal)
{
    struct of_queues *queues = &policy->queues;
    size_t target = small_target(policy);
    int moves = MAX_MOVES;
    for (; queues->small_count >= target; moves--) {
        struct of_entry *entry = of_queued(queues->oldest);
        *appraisal = appraise(policy, entry, false);
        unsigned worth = if_trusted(policy, *appraisal);
        bool used = of_take_use(entry);
        if (!moves || !(used || is_worth_a_chance(policy, worth)))
            return entry;
        of_queues_remove(queues, entry);
        of_queues_add(queues, entry, OF_MAIN + bonus(worth, used ? ENTRY_BONUS : UNUSED_BONUS),
                      tick(policy));
    }
    struct of_entry *victim = turn_hand(policy, &queues->hand, moves);
    *appraisal = appraise(policy, victim, false);
    return victim;
}

/* ---- The ghost ---- */

static void set_capacity(struct of_policy *policy, size_t capacity)
{
    policy->capacity = (uint32_t)capacity;
    policy->steady_counts = 0;
    policy->clock_step = capacity ? ((uint64_t)TICKS << CLOCK_FRACTION_BITS) / capacity : 0;
    size_t steps = capacity > MIN_SHARE_STEPS ? capacity : MIN_SHARE_STEPS;
    policy->share_step = (uint32_t)((1U << SHARE_BITS) / steps);
    of_ghost_resize(&policy->ghost, capacity * 5 / 2);
}

/* At an eviction the shard is full, so its count is its capacity. The capacity follows that count
 * once they differ by a sixteenth, and the ghost then follows by a page for each eviction. */
OF_NOINLINE static void follow_count(struct of_policy *policy)
{
    size_t count = policy->queues.count, slack = policy->capacity / 16;
    if (count > policy->capacity + slack || count < policy->capacity - slack)
        set_capacity(policy, count);
    of_ghost_settle(&policy->ghost, policy->allocator);
    if (of_ghost_is_settled(&policy->ghost)) {
        policy->least_steady = policy->capacity - policy->capacity / 16;
        policy->steady_counts = policy->capacity / 16 * 2 + 1;
    }
}

/* The ghost uses the unseeded hash. Keys that are made to collide there can only push out each
 * other's notes, which takes no time. One bit is flipped for a dear value, so that the policy can
 * tell later whether a key was dear the last time. */
static uint64_t ghost_hash(uint64_t fixed_hash, unsigned appraisal)
{
    return fixed_hash ^ (appraisal >= OF_DEAR ? OF_GHOST_MARK : 0);
}

static unsigned main_tick(const struct of_policy *policy)
{
    return policy->main_clock >> MAIN_CLOCK_FRACTION_BITS;
}

static unsigned ticks_since(unsigned note, unsigned now)
{
    return (now - note) % FROM_MAIN;
}

OF_INLINE void note_in_ghost(struct of_policy *policy, struct of_entry *victim, unsigned appraisal)
{
    if (of_unlikely(policy->queues.count - policy->least_steady >= policy->steady_counts))
        follow_count(policy);
    unsigned note = of_stamp(victim) % FROM_MAIN;
    if (of_standing(victim) >= OF_MAIN) {
        note = FROM_MAIN | main_tick(policy);
        policy->main_clock +=
            (uint32_t)(policy->clock_step >> (CLOCK_FRACTION_BITS - MAIN_CLOCK_FRACTION_BITS));
    }
    of_ghost_put(&policy->ghost, ghost_hash(of_entry_hash(victim, 0), appraisal), note);
}

/* Takes the key's note, and learns from a dear key whether it was dear the last time too. If most
 * were not, they are dear by chance: by noise, or by a stall. A key without a note adds a little
 * trust, which outweighs the strangers that the ghost mistakes for a cheap key. */
OF_INLINE int recall(struct of_policy *policy, uint64_t fixed_hash, unsigned appraisal)
{
    unsigned either = policy->eviction == ONEFLIGHT_EVICTION_COST ? OF_GHOST_MARK : 0;
    int note = of_ghost_take(&policy->ghost, ghost_hash(fixed_hash, appraisal), either);
    if (appraisal >= OF_DEAR) {
        int evidence = note == OF_GHOST_NONE ? 1 : note & OF_GHOST_MARK ? -TRUST_STEP : TRUST_STEP;
        int32_t trust = policy->costs.trust + evidence;
        policy->costs.trust = trust > MAX_TRUST    ? MAX_TRUST
                              : trust < -MAX_TRUST ? -MAX_TRUST
                                                   : trust;
    }
    return note == OF_GHOST_NONE ? note : note & ~OF_GHOST_MARK;
}

/* Gives room to the queue that only just missed keeping the key. */
static void adapt_share(struct of_policy *policy, unsigned note, unsigned worth)
{
    unsigned step = policy->share_step / OF_TYPICAL * worth;
    if (note & FROM_MAIN) {
        if (ticks_since(note, main_tick(policy)) <= NEAR_TICKS)
            policy->share -= at_most(step, policy->share - MIN_SHARE);
        return;
    }
    struct of_link *oldest = policy->queues.oldest;
    if (ticks_since(note, oldest ? of_stamp(of_queued(oldest)) : tick(policy)) <= NEAR_TICKS)
        policy->share += at_most(step, MAX_SHARE - policy->share);
}

/* Whether a key that the small queue dropped takes free room in main, or else was used more lately,
 * for its worth, than the entry that it would displace. In a loop it never was, so the part that is
 * in stays. A key that main dropped has to be dear. */
static bool earns_main(struct of_policy *policy, unsigned note, unsigned worth)
{
    if (note & FROM_MAIN)
        return worth >= OF_DEAR;
    if (!policy->queues.hand || policy->queues.small_count > small_target(policy))
        return true;
    struct of_entry *rival = turn_hand(policy, &policy->queues.hand, MAX_MOVES);
    unsigned idle = (uint8_t)(tick(policy) - of_stamp(rival));
    return ticks_since(note, tick(policy)) * worth_of(policy, rival) < idle * worth;
}

OF_NOINLINE static unsigned standing_on_return(struct of_policy *policy, unsigned note,
                                               unsigned worth)
{
    adapt_share(policy, note, worth);
    return earns_main(policy, note, worth) ? OF_MAIN + bonus(worth, RETURN_BONUS) : OF_YOUNG;
}

/* ---- Negative entries ---- */

static void link_negative(struct of_negatives *negatives, struct of_entry *entry, unsigned standing)
{
    of_set_standing(entry, standing, 0);
    of_ring_append(&negatives->hand, &entry->link);
    negatives->count++;
    negatives->bytes += of_entry_charge(entry);
}

static void unlink_negative(struct of_negatives *negatives, struct of_entry *entry)
{
    entry->policy = 0;
    of_ring_remove(&negatives->hand, &entry->link);
    negatives->count--;
    negatives->bytes -= of_entry_charge(entry);
}

/* Moves those that pass the test, or all if that is NULL. */
static void move_negatives(struct of_negatives *from, struct of_negatives *to, of_entry_test *moves,
                           const void *context)
{
    struct of_link *link = from->hand;
    for (uint32_t left = from->count; left; left--) {
        struct of_entry *entry = of_queued(link);
        unsigned standing = of_standing(entry);
        link = link->next;
        if (!moves || moves(entry, context)) {
            unlink_negative(from, entry);
            link_negative(to, entry, standing);
        }
    }
}

/* Their hand goes round once in the time in which all values could be evicted, so that negative
 * entries which nobody uses give their room back. Returns a victim, taken out, or NULL. */
static struct of_entry *age_negatives(struct of_policy *policy)
{
    struct of_negatives *negatives = &policy->negatives;
    if (!policy->queues.count)
        return of_policy_evict_negative(policy);
    negatives->turn += negatives->count;
    if (negatives->turn < policy->queues.count)
        return NULL;
    negatives->turn %= (uint32_t)policy->queues.count;
    struct of_entry *entry = of_queued(negatives->hand);
    negatives->hand = entry->link.next;
    if (survives_hand(policy, entry))
        return NULL;
    unlink_negative(negatives, entry);
    return entry;
}

OF_NOINLINE struct of_entry *of_policy_evict_negative(struct of_policy *policy)
{
    struct of_entry *victim = turn_hand(policy, &policy->negatives.hand, MAX_MOVES);
    unlink_negative(&policy->negatives, victim);
    return victim;
}

/* ---- The interface ---- */

void of_policy_init(struct of_policy *policy, const oneflight_allocator *allocator,
                    uint64_t eviction, _Atomic uint8_t *use_mark)
{
    *policy = (struct of_policy){.share = FIRST_SHARE,
                                 .allocator = allocator,
                                 .eviction = (uint8_t)eviction,
                                 .recency.epoch = use_mark};
}

void of_policy_destroy(struct of_policy *policy)
{
    set_capacity(policy, 0);
    while (of_ghost_settle(&policy->ghost, policy->allocator))
        continue;
}

OF_HOT void of_policy_expect(const struct of_policy *policy, const struct of_key *key)
{
    struct of_link *oldest = policy->queues.oldest;
    if (!oldest)
        return;
    of_prefetch_to_write(oldest);
    of_prefetch_to_write(of_entry_key(of_queued(oldest)) + sizeof(uint64_t));
    of_prefetch_to_write(policy->queues.halfway);
    of_ghost_expect(&policy->ghost, key->fixed_hash);
}

OF_INLINE unsigned first_standing(struct of_policy *policy, uint64_t fixed_hash, unsigned appraisal,
                                  unsigned inherited)
{
    unsigned worth = if_trusted(policy, appraisal);
    if (inherited >= OF_MAIN)
        return inherited;
    /* While the cache fills nothing competes for room, so there is nothing to filter. */
    if (of_unlikely(policy->queues.count >= 2 * (size_t)policy->capacity))
        return OF_MAIN + bonus(worth, ENTRY_BONUS);
    if (inherited)
        return OF_YOUNG;
    policy->clock += policy->clock_step;
    int note = recall(policy, fixed_hash, appraisal);
    return of_likely(note == OF_GHOST_NONE) ? OF_YOUNG
                                            : standing_on_return(policy, (unsigned)note, worth);
}

OF_INLINE void enqueue_value(struct of_policy *policy, struct of_entry *entry, unsigned standing)
{
    if (of_likely(standing == OF_YOUNG))
        of_queues_add_young(&policy->queues, entry, tick(policy));
    else
        of_queues_add(&policy->queues, entry, standing, tick(policy));
}

OF_NOINLINE static void add_any(struct of_policy *policy, struct of_entry *entry,
                                uint64_t fixed_hash, unsigned standing)
{
    if (!of_is_value(entry))
        link_negative(&policy->negatives, entry,
                      OF_MAIN + bonus(worth_of(policy, entry), ENTRY_BONUS));
    else if (policy->eviction == ONEFLIGHT_EVICTION_RECENCY)
        of_recency_add(&policy->recency, &policy->queues, entry);
    else
        enqueue_value(policy, entry,
                      first_standing(policy, fixed_hash, appraise(policy, entry, true), standing));
}

OF_HOT void of_policy_add(struct of_policy *policy, struct of_entry *entry, uint64_t fixed_hash,
                          unsigned standing)
{
    /* With these constants the compiler leaves out all that concerns worth. */
    if (of_likely(policy->eviction == ONEFLIGHT_EVICTION_DEFAULT && !standing &&
                  !(entry->flags & OF_NEGATIVE)))
        enqueue_value(policy, entry, first_standing(policy, fixed_hash, OF_TYPICAL, 0));
    else
        add_any(policy, entry, fixed_hash, standing);
}

/* The standing that a value has earned. Its successor starts unused, so a use counts now. */
static unsigned earned_standing(struct of_policy *policy, struct of_entry *entry)
{
    unsigned standing = of_standing(entry);
    if (of_was_used(entry) && standing >= OF_MAIN)
        return OF_MAIN + credit_after_use(policy, entry);
    if (of_was_used(entry) && standing == OF_OLD)
        return OF_MAIN + bonus(worth_of(policy, entry), ENTRY_BONUS);
    return standing;
}

OF_NOINLINE unsigned of_policy_remove(struct of_policy *policy, struct of_entry *entry)
{
    if (!of_is_value(entry)) {
        unlink_negative(&policy->negatives, entry);
        return of_was_used(entry) ? OF_MAIN : 0;
    }
    if (policy->eviction == ONEFLIGHT_EVICTION_RECENCY)
        of_recency_note_removal(&policy->recency, entry);
    unsigned standing = earned_standing(policy, entry);
    of_queues_remove(&policy->queues, entry);

    size_t count = policy->queues.count;
    if (!count) {
        of_policy_destroy(policy); /* the removals before this one have left it a page or so */
    } else if (policy->capacity) {
        if (count < policy->capacity / 2)
            set_capacity(policy, count);
        of_ghost_settle(&policy->ghost, policy->allocator);
    }
    return standing;
}

OF_NOINLINE static struct of_entry *evict_any(struct of_policy *policy)
{
    struct of_entry *victim = policy->negatives.count ? age_negatives(policy) : NULL;
    if (victim)
        return victim;
    if (policy->eviction == ONEFLIGHT_EVICTION_RECENCY) {
        victim = of_recency_victim(&policy->recency, &policy->queues);
    } else {
        unsigned appraisal;
        victim = choose_victim(policy, &appraisal);
        of_prefetch_to_write(victim->link.prev);
        of_prefetch_to_write(victim->link.next);
        note_in_ghost(policy, victim, appraisal);
    }
    of_queues_remove(&policy->queues, victim);
    return victim;
}

OF_HOT struct of_entry *of_policy_evict(struct of_policy *policy)
{
    /* Most often the victim is the small queue's oldest, which nobody has used again. */
    struct of_queues *queues = &policy->queues;
    if (of_unlikely(policy->eviction != ONEFLIGHT_EVICTION_DEFAULT || policy->negatives.count ||
                    queues->small_count < small_target(policy) ||
                    of_was_used(of_queued(queues->oldest))))
        return evict_any(policy);
    struct of_entry *victim = of_queued(queues->oldest);
    note_in_ghost(policy, victim, OF_TYPICAL);
    of_queues_remove(queues, victim);
    return victim;
}

unsigned of_policy_rank(const struct of_policy *policy, struct of_entry *entry)
{
    if (policy->eviction == ONEFLIGHT_EVICTION_RECENCY)
        return of_recency_rank(&policy->recency, entry);
    static const uint8_t steps[OF_RANKS - 3] = {1, 2, 8, 24, 64}; /* of credit */
    unsigned rank = of_was_used(entry);
    if (of_standing(entry) < OF_MAIN)
        return rank;
    for (size_t i = 0; i < sizeof steps; i++)
        rank += of_standing(entry) - OF_MAIN >= steps[i];
    return rank + 1;
}

void of_policy_restore_rank(struct of_policy *policy, struct of_entry *entry, unsigned rank)
{
    unsigned earned = OF_MAIN + at_most(rank ? rank - 1 : 0, TYPICAL_MAX_CREDIT);
    if (policy->eviction == ONEFLIGHT_EVICTION_RECENCY)
        of_recency_restore_rank(&policy->recency, entry, rank);
    else if (of_standing(entry) >= OF_MAIN && of_standing(entry) < earned)
        of_set_standing(entry, earned, of_stamp(entry));
}

void of_policy_split(struct of_policy *policy, struct of_policy *to, of_entry_test *moves,
                     const void *context)
{
    of_queues_move(&policy->queues, &to->queues, tick(to) - tick(policy), moves, context);
    move_negatives(&policy->negatives, &to->negatives, moves, context);
    to->share = policy->share;
    to->by_size = policy->by_size;
    to->costs = policy->costs;
    set_capacity(policy, policy->capacity / 2);
    set_capacity(to, policy->capacity);
}

void of_policy_merge(struct of_policy *policy, struct of_policy *from)
{
    of_queues_move(&from->queues, &policy->queues, tick(policy) - tick(from), NULL, NULL);
    move_negatives(&from->negatives, &policy->negatives, NULL, NULL);
    set_capacity(policy, (size_t)policy->capacity + from->capacity);
    of_policy_destroy(from);
}

/* ---- For recordings ---- */

struct of_lessons of_policy_lessons(const struct of_policy *policy)
{
    return (struct of_lessons){policy->share, policy->costs.trust, policy->costs.credit_sum};
}

static int64_t within(int64_t number, int64_t least, int64_t most)
{
    return number < least ? least : number > most ? most : number;
}

void of_policy_teach(struct of_policy *policy, const struct of_lessons *lessons)
{
    policy->share = (uint32_t)within(lessons->share, MIN_SHARE, MAX_SHARE);
    policy->costs.trust = (int32_t)within(lessons->trust, -MAX_TRUST, MAX_TRUST);
    policy->costs.credit_sum =
        (uint32_t)within(lessons->credit_sum, 0, (int64_t)OF_MAX_CREDIT * CREDIT_SAMPLES);
}

/* Under eviction by recency, the mark of a use is the epoch in which it happened. */
static unsigned newest_epoch(const struct of_policy *policy)
{
    return atomic_load_explicit(policy->recency.epoch, memory_order_relaxed) + 1U;
}

uint32_t of_policy_place(const struct of_policy *policy, struct of_entry *value)
{
    unsigned mark = atomic_load_explicit(&value->used, memory_order_relaxed);
    uint8_t age =
        (uint8_t)(policy->eviction == ONEFLIGHT_EVICTION_RECENCY ? newest_epoch(policy) - mark
                                                                 : tick(policy) - of_stamp(value));
    return of_standing(value) | (mark ? OF_PLACE_USED : 0U) | (uint32_t)age << OF_PLACE_AGE_SHIFT;
}

void of_policy_move(struct of_policy *policy, struct of_entry *value, uint32_t place)
{
    unsigned standing = (uint8_t)place, age = (uint8_t)(place >> OF_PLACE_AGE_SHIFT);
    unsigned mark = (place & OF_PLACE_USED) != 0;
    if (policy->eviction == ONEFLIGHT_EVICTION_RECENCY) {
        standing = OF_MAIN;
        mark = newest_epoch(policy) - age;
    } else if (!standing || (standing == OF_OLD && policy->queues.young_count)) {
        standing = OF_YOUNG;
    }
    of_queues_remove(&policy->queues, value);
    of_queues_add(&policy->queues, value, standing, (uint8_t)(tick(policy) - age));
    atomic_store_explicit(&value->used, (uint8_t)mark, memory_order_relaxed);
}
