// Part of <oneflight/oneflight.hpp>: what lets a cache, its promises and its queues be destroyed in
// any order.
//
// The C cache belongs to those who hold a `share` of it, and that is normally the C++ cache alone.
// Its destructor takes these steps:
//
//   1. It closes the C cache, which ends every wait.
//   2. It shuts the gate, and so waits for the loaders and callbacks that are running. It
//      also stops the observer.
//   3. It fails the loads of the promises that have not answered, which from then on do nothing.
//   4. It discards the callbacks that are left in queues which have been destroyed.
//   5. It drops its share, and the last share to go frees the C cache.
//
// Other shares belong to things that point into the C cache and that an event loop may hold for any
// length of time: a callback that waits in a queue, a result that Asio has delivered, and a promise
// that has handed out a pointer. A function that the C cache calls must not drop the last share,
// for oneflight_free would wait for that function. Such functions therefore run within the gate,
// or leave their share to be dropped later.
#ifndef ONEFLIGHT_CPP_LIFETIME_HPP
#define ONEFLIGHT_CPP_LIFETIME_HPP

#include <oneflight/cpp/origin.hpp>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <pthread.h>
#include <utility>
#include <vector>

namespace oneflight::detail
{

// How many forks lie between the program's first process and this one.
ONEFLIGHT_API inline std::uint16_t fork_depth() noexcept
{
    static std::uint16_t depth; // written only while the process has a single thread
    [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { depth++; });
    return depth;
}

// Counts the functions that are running on a cache's behalf, so that its destructor can wait for
// them and keep out later ones.
class gate
{
public:
    // Keeps the gate from shutting for as long as it lives. It is false if it came too late.
    class pass
    {
    public:
        pass() = default;

        explicit pass(gate &wanted) noexcept
            : gate_(wanted.change([](state &now) { return !now.is_shut && ++now.inside; })
                        ? &wanted
                        : nullptr)
        {
        }

        pass(pass &&other) noexcept
            : gate_(std::exchange(other.gate_, nullptr)), depth_(other.depth_)
        {
        }

        ~pass()
        {
            if (gate_ && depth_ == fork_depth())
                gate_->leave();
        }

        explicit operator bool() const noexcept
        {
            return gate_ != nullptr;
        }

    private:
        gate *gate_ = nullptr;
        std::uint16_t depth_ = fork_depth();
    };

    void shut() noexcept
    {
        if (change([](state &now) { return (now.is_shut = 1) && now.inside > 0; })) {
            std::unique_lock lock(mutex_);
            emptied_.wait(lock, [this] { return is_empty_; });
        }
    }

    bool is_shut() const noexcept
    {
        return state_.load().is_shut;
    }

private:
    struct alignas(8) state {
        std::uint32_t inside;
        std::uint16_t depth; // the fork_depth at which `inside` was counted
        std::uint16_t is_shut;
    };

    // Applies `edit` in one atomic step, and returns what that does. A forked child does not have
    // the threads that were inside, so it counts from zero.
    template <class Edit> bool change(Edit edit) noexcept
    {
        const std::uint16_t depth = fork_depth();
        for (state old = state_.load(std::memory_order_relaxed);;) {
            state now{old.depth == depth ? old.inside : 0, depth, old.is_shut};
            bool answer = edit(now);
            if (state_.compare_exchange_weak(old, now))
                return answer;
        }
    }

    void leave() noexcept
    {
        if (change([](state &now) { return --now.inside == 0 && now.is_shut; })) {
            std::lock_guard lock(mutex_);
            is_empty_ = true;
            emptied_.notify_one();
        }
    }

    std::atomic<state> state_{state{}};
    std::mutex mutex_;
    std::condition_variable emptied_;
    bool is_empty_ = false; // guarded by mutex_
};

class core;

// Keeps the C cache from being freed, though not from being closed.
using share = std::shared_ptr<core>;

// The C queue, which lasts as long as the C++ queue or any get that waits to be delivered there.
class queue_state
{
public:
    // A get that is delivered through a queue. It is destroyed only after oneflight_queue_run has
    // returned, because it may have the last share of its cache.
    struct delivery {
        virtual ~delivery() = default;
        delivery *next = nullptr;
    };

    queue_state() : native(oneflight_queue_new())
    {
        if (!native)
            throw std::bad_alloc();
    }

    queue_state(const queue_state &) = delete;
    queue_state &operator=(const queue_state &) = delete;

    ~queue_state()
    {
        oneflight_queue_free(native);
    }

    // The caller must hold a reference to this state, for a callback may destroy the C++ queue.
    std::size_t run()
    {
        run_in_progress run;
        return oneflight_queue_run(native);
    }

    // Destroys a delivery whose callback has run. If the program has run the C queue itself, the
    // rules of the C API apply, and its cache still has a share.
    static void dispose(delivery *done) noexcept
    {
        if (run_in_progress *run = current_run())
            done->next = std::exchange(run->finished, done);
        else
            delete done;
    }

    oneflight_queue *const native;
    // Set when the C++ queue is destroyed. From then on callbacks are discarded and not called.
    std::atomic<bool> is_abandoned{false};

private:
    struct run_in_progress {
        ~run_in_progress()
        {
            current_run() = outer;
            while (finished)
                delete std::exchange(finished, finished->next);
        }

        run_in_progress *outer = std::exchange(current_run(), this);
        delivery *finished = nullptr;
    };

    ONEFLIGHT_API static run_in_progress *&current_run() noexcept
    {
        static thread_local run_in_progress *run;
        return run;
    }
};

// The part of a cache that does not depend on its types, and that its promises keep alive.
class core : public std::enable_shared_from_this<core>
{
public:
    // The loads of the promises that have not answered. Only a holder of a pass may remove one.
    using promise_list = std::list<oneflight_load *>;

    // Takes over the C cache, which `free(owner)` frees, and returns the first share of it.
    share own(oneflight_cache *cache, void *owner, void (*free)(void *))
    {
        native = cache;
        // The weak pointer keeps the deleter alive, so the deleter has to let go of this object.
        share first(this, [self = shared_from_this(), owner, free](core *) mutable {
            free(owner);
            self->origin.reset();
            self.reset();
        });
        shares_ = first;
        return first;
    }

    // Null once the C cache is being freed.
    share new_share() const noexcept
    {
        return shares_.lock();
    }

    promise_list::iterator add_promise(oneflight_load *load)
    {
        std::lock_guard lock(mutex_);
        return promises_.insert(promises_.end(), load);
    }

    void remove_promise(promise_list::iterator place) noexcept
    {
        std::lock_guard lock(mutex_);
        promises_.erase(place);
    }

    void add_queue(const std::shared_ptr<queue_state> &queue)
    {
        std::lock_guard lock(mutex_);
        auto is_gone_or_same = [&](const std::weak_ptr<queue_state> &known) {
            return known.expired() || !(known.owner_before(queue) || queue.owner_before(known));
        };
        queues_.erase(std::remove_if(queues_.begin(), queues_.end(), is_gone_or_same),
                      queues_.end());
        queues_.push_back(queue);
    }

    // Steps 1 to 4 above. No lock is needed after step 2, because nobody else can get a pass.
    void shut_down() noexcept
    {
        oneflight_close(native);
        running.shut();
        oneflight_observe(native, nullptr, nullptr);
        for (oneflight_load *load : promises_)
            oneflight_load_finish(load, ONEFLIGHT_ECLOSED);
        for (const auto &known : queues_)
            if (auto queue = known.lock(); queue && queue->is_abandoned)
                queue->run();
    }

    oneflight_cache *native = nullptr;
    gate running;
    // Set if the observer has ended its own observation, and the C cache therefore still has it.
    std::atomic<bool> has_muted_observer{false};
    std::shared_ptr<void> observer;          // the context of the latest observer
    std::optional<oneflight::origin> origin; // which has to be freed after the C cache

private:
    std::weak_ptr<core> shares_;
    std::mutex mutex_;
    promise_list promises_;                          // guarded by mutex_
    std::vector<std::weak_ptr<queue_state>> queues_; // guarded by mutex_
};

} // namespace oneflight::detail

#endif
