// Part of <oneflight/asio.hpp> and <oneflight/boost_asio.hpp>: a get as an asynchronous operation.
//
// Each of those includes this file inside a namespace of its own, in which `net` is its Asio, so
// there is no include guard. ONEFLIGHT_ASIO_HAS_SLOTS says whether that has cancellation slots.

namespace asio_detail
{

using detail::share;

// A get that waits. Whichever comes first takes its handler: the outcome, a cancellation, or the
// destruction of the handler's io_context.
class waiting_get
{
public:
    // The gets that wait on behalf of one io_context.
    struct list {
        std::mutex mutex;
        std::list<std::shared_ptr<waiting_get>> gets; // guarded by mutex
    };

    virtual ~waiting_get() = default;

    // Destroys the handler without calling it.
    virtual void abandon() noexcept = 0;
};

// Asio's own operations are destroyed with their io_context. This service does that for gets, so
// that a load which ends later does not post to an io_context that is gone.
class service : public net::execution_context::service
{
public:
    static inline net::execution_context::id id;

    explicit service(net::execution_context &owner) : net::execution_context::service(owner)
    {
    }

    const std::shared_ptr<waiting_get::list> waiting = std::make_shared<waiting_get::list>();

private:
    void shutdown() override
    {
        std::unique_lock lock(waiting->mutex);
        while (!waiting->gets.empty()) {
            auto get = waiting->gets.front();
            lock.unlock();
            get->abandon();
            lock.lock();
        }
    }
};

// An executor that has no context, such as that of use_future, cannot be destroyed with one.
template <class Executor> net::execution_context &context_of(const Executor &executor)
{
    if constexpr (net::can_query<Executor, net::execution::context_t>::value)
        return net::query(executor, net::execution::context);
    else if constexpr (net::is_executor<Executor>::value)
        return executor.context();
    else
        return context_of(net::system_executor());
}

// Calls the handler with its result, on the handler's executor.
template <class Result, bool Throws, class Handler> struct completion {
    using allocator_type = net::associated_allocator_t<Handler>;

    allocator_type get_allocator() const noexcept
    {
        return net::get_associated_allocator(handler);
    }

    void operator()()
    {
#if ONEFLIGHT_ASIO_HAS_SLOTS
        if (auto slot = net::get_associated_cancellation_slot(handler); slot.is_connected())
            slot.clear();
#endif
        if constexpr (Throws) {
            std::exception_ptr failure = outcome.status() < 0 ? outcome.exception() : nullptr;
            std::move(handler)(std::move(failure), std::move(outcome));
        } else {
            std::move(handler)(std::move(outcome));
        }
    }

    static void post(Handler &&handler, Result &&outcome)
    {
        auto executor = net::get_associated_executor(handler);
        net::post(executor, completion{std::move(handler), std::move(outcome)});
    }

    Handler handler;
    Result outcome;
};

template <class Result, bool Throws, class Handler> class operation final : public waiting_get
{
    using executor_type = net::associated_executor_t<Handler>;
    using posted = completion<Result, Throws, Handler>;

public:
    static void start(const share &cache, oneflight_request &native, request &given,
                      Handler &&handler)
    {
        oneflight_result hit;
        if (detail::get_cached(cache->native, native, true, &hit))
            return posted::post(std::move(handler), Result(hit, cache));

        auto self = std::make_shared<operation>(cache, std::move(handler));
        if (!given.stop)
            given.stop = self->token_;
#if ONEFLIGHT_ASIO_HAS_SLOTS
        if (auto slot = net::get_associated_cancellation_slot(self->owed_->handler);
            slot.is_connected())
            slot.assign([weak = std::weak_ptr<operation>(self)](net::cancellation_type type) {
                if (auto get = weak.lock(); get && type != net::cancellation_type::none)
                    get->cancel();
            });
#endif
        {
            std::lock_guard lock(self->list_->mutex);
            self->place_ = self->list_->gets.insert(self->list_->gets.end(), self);
        }
        auto finish = [self](oneflight_result &outcome, const share &) { self->complete(outcome); };
        try {
            detail::async_wait<decltype(finish)>::start(*cache, native, given, finish);
        } catch (const std::bad_alloc &) {
            self->complete(detail::bare_result(ONEFLIGHT_ENOMEM));
        }
    }

    operation(const share &cache, Handler &&handler)
        : list_(
              net::use_service<service>(context_of(net::get_associated_executor(handler))).waiting),
          owed_(std::in_place, cache, std::move(handler))
    {
    }

    void abandon() noexcept override
    {
        std::unique_lock lock(list_->mutex);
        std::optional<debt> dropped = take();
        lock.unlock(); // the handler's destructor may destroy a promise, and so end another get
        token_.trigger();
    }

private:
    // What the operation holds until it completes.
    struct debt {
        debt(share owner, Handler &&given)
            : cache(std::move(owner)), handler(std::move(given)),
              work(net::get_associated_executor(handler))
        {
        }

        share cache;
        Handler handler;
        net::executor_work_guard<executor_type> work;
    };

    // The list's mutex must be held.
    std::optional<debt> take()
    {
        std::optional<debt> taken = std::move(owed_);
        owed_.reset();
        if (taken)
            list_->gets.erase(place_);
        return taken;
    }

    // It posts under the lock, which keeps the io_context from being destroyed meanwhile.
    void complete(oneflight_result outcome) noexcept
    {
        std::unique_lock lock(list_->mutex);
        if (std::optional<debt> owed = take())
            return posted::post(std::move(owed->handler), Result(outcome, std::move(owed->cache)));
        lock.unlock();
        oneflight_release(&outcome);
    }

    // A request that has a stop of its own does not carry the token. Its wait then stays in the
    // cache until the load ends, and its outcome is discarded.
    void cancel() noexcept
    {
        complete(detail::bare_result(ONEFLIGHT_ECANCELED));
        token_.trigger();
    }

    const std::shared_ptr<list> list_;
    const cancel_token token_;
    std::optional<debt> owed_;                                // guarded by the list's mutex
    std::list<std::shared_ptr<waiting_get>>::iterator place_; // likewise, and valid with owed_
};

struct no_loader {
};

// Asio may start an operation long after the call that made it, so this owns all that it needs.
template <class Cache, bool Throws, class Loader> struct initiation {
    using loading = decltype(detail::cache_access::loading_of(std::declval<Cache &>()));

    template <class Handler> void operator()(Handler &&handler)
    {
        using operation_type = operation<typename Cache::result, Throws, std::decay_t<Handler>>;
        detail::native_request native(key, given);
        auto start = [&] {
            operation_type::start(cache, native, given,
                                  std::decay_t<Handler>(std::forward<Handler>(handler)));
        };
        if constexpr (std::is_same_v<Loader, no_loader>)
            start();
        else
            loading::with_loader(*cache, native, loader, false, start);
    }

    // Asio calls the initiation of an operation that can be repeated as const.
    template <class Handler> void operator()(Handler &&handler) const
    {
        initiation copy = *this;
        copy(std::forward<Handler>(handler));
    }

    share cache;
    std::string key;
    request given;
    Loader loader;
};

// gcc 12 and older destroy the members of a struct or a lambda twice if it is written within a
// co_await, and this refuses that where the token shows a coroutine.
template <class Argument, class Token> constexpr bool is_miscompiled()
{
#if defined(__GNUC__) && __GNUC__ < 13 && !defined(__clang__) && defined(__cpp_impl_coroutine)
    return !std::is_reference_v<Argument> && !std::is_trivially_copyable_v<Argument> &&
           detail::is_a<std::decay_t<Token>, net::use_awaitable_t>;
#else
    return false;
#endif
}

template <bool Throws, class Cache, class Loader, class Request, class Token>
auto initiate(const Cache &cache, typename Cache::key_view key, Loader &&loader, Request &&given,
              Token &&token)
{
    static_assert(!is_miscompiled<Loader, Token>() && !is_miscompiled<Request, Token>(),
                  "Make the request and the loader variables. This compiler destroys their members "
                  "twice if they are written within a co_await.");
    using result_type = typename Cache::result;
    using signature =
        std::conditional_t<Throws, void(std::exception_ptr, result_type), void(result_type)>;
    initiation<Cache, Throws, std::decay_t<Loader>> start{
        detail::cache_access::share_of(cache), key_bytes<typename Cache::key_type>(key),
        std::forward<Request>(given), std::forward<Loader>(loader)};
    start.given.queue = nullptr;
    return net::async_initiate<Token, signature>(std::move(start), token);
}

inline const request &plain_request()
{
    static const request plain;
    return plain;
}

// The forms of a call, for async_get and async_try_get alike.
template <bool Throws> struct get_function {
    template <class Cache, class Token>
    auto operator()(const Cache &cache, typename Cache::key_view key, Token &&token) const
    {
        return initiate<Throws>(cache, key, no_loader(), plain_request(),
                                std::forward<Token>(token));
    }

    // `extra` is a timeout, a request or a loader.
    template <class Cache, class Extra = request, class Token>
    auto operator()(const Cache &cache, typename Cache::key_view key, Extra &&extra,
                    Token &&token) const
    {
        if constexpr (std::is_convertible_v<Extra, duration>) {
            const request given{extra};
            return initiate<Throws>(cache, key, no_loader(), given, std::forward<Token>(token));
        } else if constexpr (std::is_convertible_v<Extra, request>) {
            return initiate<Throws>(cache, key, no_loader(), std::forward<Extra>(extra),
                                    std::forward<Token>(token));
        } else {
            return initiate<Throws>(cache, key, std::forward<Extra>(extra), plain_request(),
                                    std::forward<Token>(token));
        }
    }

    template <class Cache, class Loader, class Request = request, class Token>
    auto operator()(const Cache &cache, typename Cache::key_view key, Loader &&loader,
                    Request &&given, Token &&token) const
    {
        return initiate<Throws>(cache, key, std::forward<Loader>(loader),
                                std::forward<Request>(given), std::forward<Token>(token));
    }
};

} // namespace asio_detail

// async_get(cache, key, token) takes any completion token, and completes with the signature
// void(std::exception_ptr, result). So with use_awaitable or use_future it gives or throws what
// cache.get would. A timeout, a request, a loader, or a loader and a request may precede the token.
// That loader is always detached, and the request's queue is not used.
//
// The handler is always posted to its associated executor, which has work until then. Cancelling
// the operation, with any type, ends its wait with ECANCELED while the load goes on. The handler
// and its result may outlive the cache.
inline constexpr asio_detail::get_function<true> async_get;

// The same with the signature void(result), for what cache.try_get would give.
inline constexpr asio_detail::get_function<false> async_try_get;
