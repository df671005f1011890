// Part of <oneflight/oneflight.hpp>: gets that do not block, for callbacks and for coroutines.
#ifndef ONEFLIGHT_CPP_ASYNC_HPP
#define ONEFLIGHT_CPP_ASYNC_HPP

#include <oneflight/cpp/key.hpp>
#include <oneflight/cpp/request.hpp>
#include <oneflight/cpp/result.hpp>

namespace oneflight::detail
{

// A get that may have to wait, with everything that the C library needs until its callback.
// `Callback` takes the C result, which it then owns, and a share that is null unless the C++ cache
// is already gone.
template <class Callback> class async_wait final : queue_state::delivery
{
public:
    static void start(core &cache, oneflight_request request, const oneflight::request &given,
                      Callback callback)
    {
        auto *wait = new async_wait(cache, given, std::move(callback));
        request.cancel = wait->cancel_.get();
        oneflight_result outcome;
        if (oneflight_get_async(cache.native, &request, &outcome, finish, wait) !=
            ONEFLIGHT_PENDING) {
            std::unique_ptr<async_wait> owner(wait);
            wait->call_back(outcome);
        }
    }

private:
    // Without a queue the callback comes soon after close, so the cache's destructor waits for it.
    // A queue may never be run again, so that wait takes a share instead.
    async_wait(core &cache, const request &given, Callback &&callback)
        : pass_(given.queue ? gate::pass() : gate::pass(cache.running)),
          cancel_(given.stop.native()), callback_(std::move(callback))
    {
        if (gate::pass pass(cache.running); pass && given.queue) {
            cache.add_queue(queue_ = given.queue->state_);
            share_ = cache.new_share();
        }
    }

    void call_back(oneflight_result &outcome) noexcept
    {
        cancel_.reset();
        if (queue_ && queue_->is_abandoned)
            oneflight_release(&outcome);
        else
            (*callback_)(outcome, share_ && share_->running.is_shut() ? share_ : nullptr);
        callback_.reset();
    }

    static void finish(oneflight_result *outcome, void *context) noexcept
    {
        auto *self = static_cast<async_wait *>(context);
        self->call_back(*outcome);
        if (self->queue_)
            queue_state::dispose(self);
        else
            delete self;
    }

    gate::pass pass_;
    share share_;
    std::shared_ptr<queue_state> queue_;
    std::shared_ptr<oneflight_cancel> cancel_;
    std::optional<Callback> callback_;
};

template <class Result, class Callback>
void get_async(core &cache, const oneflight_request &request, const oneflight::request &given,
               Callback &callback)
{
    constexpr bool fits = std::is_invocable_v<Callback &, Result>;
    static_assert(fits, "A callback takes the cache's result, by value or by const reference.");
    if constexpr (fits) {
        auto call_back = [](Callback &function, const oneflight_result &native,
                            share owner) noexcept { function(Result(native, std::move(owner))); };
        oneflight_result outcome;
        if (get_cached(cache.native, request, true, &outcome))
            return call_back(callback, outcome, nullptr);
        auto later = [call_back, moved = std::move(callback)](auto &native, share owner) mutable {
            call_back(moved, native, std::move(owner));
        };
        async_wait<decltype(later)>::start(cache, request, given, std::move(later));
    }
}

// What cache::co_get returns. It owns its key and request, and does nothing until it is awaited.
template <class Result> class [[nodiscard]] awaiter
{
public:
    awaiter(core &cache, std::string_view key, request &&given)
        : cache_(cache), given_(std::move(given))
    {
        key_.append(key);
    }

    // It can be moved only before it is awaited.
    awaiter(awaiter &&other) : awaiter(other.cache_, other.key_.bytes(), std::move(other.given_))
    {
    }

    // If the coroutine is destroyed while it waits, the outcome is discarded when it comes.
    ~awaiter()
    {
        if (meeting_)
            meeting_->stage = abandoned;
    }

    bool await_ready()
    {
        oneflight_result outcome;
        if (!get_cached(cache_.native, native_request(key_.bytes(), given_), true, &outcome))
            return false;
        result_ = Result(outcome, nullptr);
        return true;
    }

    template <class Handle> bool await_suspend(Handle coroutine)
    {
        meeting_ = std::make_shared<meeting>();
        auto arrive = [coroutine, place = meeting_](auto &native, share owner) mutable {
            place->outcome = Result(native, std::move(owner));
            if (place->stage.exchange(answered) == suspended)
                coroutine.resume();
        };
        async_wait<decltype(arrive)>::start(cache_, native_request(key_.bytes(), given_), given_,
                                            std::move(arrive));
        return meeting_->stage.exchange(suspended) == starting;
    }

    Result await_resume()
    {
        Result outcome = std::move(meeting_ ? meeting_->outcome : result_);
        outcome.throw_if_failed();
        return outcome;
    }

private:
    enum progress { starting, suspended, answered, abandoned };

    // The callback may come before oneflight_get_async has returned, and that call still needs the
    // key. So whichever of the two is the second to change `stage` continues the coroutine.
    struct meeting {
        std::atomic<progress> stage{starting};
        Result outcome;
    };

    core &cache_;
    key_buffer key_;
    request given_;
    Result result_;                    // of a hit
    std::shared_ptr<meeting> meeting_; // of any other get
};

} // namespace oneflight::detail

#endif
