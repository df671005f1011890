/* Chooses victims by the epoch of their last use. */
#include "store/recency.h"

enum {
    /* An epoch ends when any shard has added this part of its count. */
    EPOCH_SHARE = 32,
    /* The entries that a lap evicts are those in about the oldest eighth of all ages. So the hand
     * passes about eight entries for each victim. */
    DUE_SHARE = 8,
    /* These are enough for two laps round a shard of the usual size. If they run out, the victim is
     * the oldest entry that the hand has passed. */
    MOST_RECENCY_MOVES = 2048,
    /* A due epoch that is older than this could wrap before the next eviction. */
    OLDEST_DUE = 192,
    /* After a victim of this age, removals cancel adds. That ends when the shard has removed this
     * many times its count without another eviction. */
    OLD_VICTIM = 64,
    CANCELLING_ROUNDS = 4,
};

/* A new value is dated one epoch ahead, so that it outlasts all that were last used before it came.
 * Its age is therefore 0, and that of a value which has just been hit is 1. */
static unsigned age_of_epoch(const struct of_recency *recency, unsigned epoch)
{
    return (uint8_t)(atomic_load_explicit(recency->epoch, memory_order_relaxed) + 1U - epoch);
}

static unsigned age_of_entry(const struct of_recency *recency, struct of_entry *entry)
{
    return age_of_epoch(recency, atomic_load_explicit(&entry->used, memory_order_relaxed));
}

void of_recency_add(struct of_recency *recency, struct of_queues *queues, struct of_entry *entry)
{
    uint8_t epoch = recency->seen_epoch;
    if (recency->adds > queues->count / EPOCH_SHARE)
        atomic_compare_exchange_strong(recency->epoch, &epoch, (uint8_t)(epoch + 1));
    epoch = atomic_load_explicit(recency->epoch, memory_order_relaxed);
    if (epoch != recency->seen_epoch) {
        recency->seen_epoch = epoch;
        recency->adds = 0;
        if (age_of_epoch(recency, recency->due) > OLDEST_DUE) {
            recency->has_due = false;
            recency->left_in_lap = recency->oldest_count = 0;
        }
    }
    recency->adds++;
    atomic_store_explicit(&entry->used, (uint8_t)(epoch + 1), memory_order_relaxed);
    of_queues_add(queues, entry, OF_MAIN, 0);
}

void of_recency_note_removal(struct of_recency *recency, struct of_entry *entry)
{
    if (recency->adds && (recency->cancelling || age_of_entry(recency, entry) <= 1))
        recency->adds--;
    if (recency->cancelling)
        recency->cancelling--;
}

static void begin_lap(struct of_recency *recency, size_t count)
{
    recency->has_due = recency->oldest_count > 0;
    recency->due = recency->oldest;
    /* Where many entries share the oldest epoch, they alone are enough for a lap. */
    if (recency->oldest_count < count / DUE_SHARE)
        recency->due += (uint8_t)(age_of_epoch(recency, recency->oldest) / DUE_SHARE);
    recency->oldest_count = 0;
    recency->left_in_lap = (uint32_t)count;
}

static struct of_entry *find_old_entry(struct of_recency *recency, struct of_queues *queues)
{
    struct of_entry *victim = NULL;
    unsigned victims_age = 0;
    for (int moves = 0; moves < MOST_RECENCY_MOVES; moves++) {
        if (!recency->left_in_lap)
            begin_lap(recency, queues->count);
        recency->left_in_lap--;
        struct of_entry *entry = of_queued(queues->hand);
        queues->hand = entry->link.next;
        uint8_t used = atomic_load_explicit(&entry->used, memory_order_relaxed);
        unsigned age = age_of_epoch(recency, used);
        if (recency->has_due && age >= age_of_epoch(recency, recency->due))
            return entry;
        if (!recency->oldest_count || age > age_of_epoch(recency, recency->oldest)) {
            recency->oldest = used;
            recency->oldest_count = 0;
        }
        recency->oldest_count += used == recency->oldest;
        if (!victim || age > victims_age) {
            victim = entry;
            victims_age = age;
        }
    }
    return victim;
}

struct of_entry *of_recency_victim(struct of_recency *recency, struct of_queues *queues)
{
    struct of_entry *victim = find_old_entry(recency, queues);
    bool is_old = age_of_entry(recency, victim) >= OLD_VICTIM;
    recency->cancelling = is_old ? CANCELLING_ROUNDS * (uint32_t)queues->count : 0;
    return victim;
}

/* The greatest age in each rank. The lowest rank has all older entries too. */
static const uint8_t ages_of_ranks[OF_RANKS] = {128, 64, 48, 32, 16, 8, 4, 1};

unsigned of_recency_rank(const struct of_recency *recency, struct of_entry *entry)
{
    unsigned age = age_of_entry(recency, entry);
    unsigned rank = OF_RANKS - 1;
    while (rank && age > ages_of_ranks[rank])
        rank--;
    return rank;
}

void of_recency_restore_rank(struct of_recency *recency, struct of_entry *entry, unsigned rank)
{
    /* A restore must not end epochs, or the values that it adds first would become the oldest. */
    recency->adds--;
    atomic_store_explicit(&entry->used, (uint8_t)(recency->seen_epoch + 1 - ages_of_ranks[rank]),
                          memory_order_relaxed);
}
