// oneflight for C++17 and later: a typed, header-only layer over <oneflight/oneflight.h>, whose
// comments say what each call does. docs/cpp.md is the guide.
//
// Every call may be made from any thread. What a loader throws is rethrown in all the callers of
// its load, and any other failure is a std::system_error. The try_ calls throw neither.
#ifndef ONEFLIGHT_ONEFLIGHT_HPP
#define ONEFLIGHT_ONEFLIGHT_HPP

#include <oneflight/cpp/async.hpp>
#include <oneflight/cpp/batch.hpp>
#include <oneflight/cpp/observation.hpp>

#include <cerrno>
#include <functional>
#include <initializer_list>

namespace oneflight
{

namespace detail
{
// What the headers for Asio need of a cache.
struct cache_access {
    template <class Key, class Value, class Codec>
    static loading<Key, Value, Codec> loading_of(const cache<Key, Value, Codec> &);

    template <class Cache> static share share_of(const Cache &cache)
    {
        return cache.share_;
    }
};
} // namespace detail

// Without a Codec the cache keeps each Value as an object. With one it keeps bytes: see
// string_codec.
template <class Key, class Value, class Codec = void> class cache
{
    using keys = detail::key_format<Key>;
    using values = detail::value_format<Value, Codec>;
    using loading = detail::loading<Key, Value, Codec>;
    using batch = detail::batch<Key, Value, Codec>;

public:
    using key_type = Key;
    using key_view = oneflight::key_view<Key>;
    using result = oneflight::result<Value, Codec>;
    using value_type = typename result::value_type;
    using load = oneflight::load<Value, Codec>;
    using promise = oneflight::promise<Value, Codec>;

    struct callbacks;

    // A function of one of these forms, where std::nullopt is a missing row and a plain Value will
    // do as well. It is called on many threads at once, until the cache's destructor returns.
    //   std::optional<Value> (const Key &)
    //   std::optional<Value> (const Key &, load &)
    //   void (const Key &, promise)
    class loader
    {
    public:
        loader() = default;

        template <class Function, class = detail::if_loader<Function, loader, callbacks, cache>>
        loader(Function function)
        {
            using bare = std::remove_reference_t<decltype(detail::unwrapped(function))>;
            if constexpr (loading::template check_form<bare>())
                run_ = [shared =
                            std::make_shared<const bare>(std::move(detail::unwrapped(function)))](
                           detail::core &core, oneflight_load *native) {
                    if constexpr (loading::template is_coroutine<bare>())
                        return loading::run(core, native, *shared, shared);
                    else
                        return loading::run(core, native, *shared, nullptr);
                };
        }

    private:
        friend cache;
        std::function<oneflight_status(detail::core &, oneflight_load *)> run_;
    };

    // A function of one of these forms, where Rows is a map or any other range of pairs of a key
    // and a value. A key that it leaves out is a missing row. In the first form, rows that nobody
    // asked for go to also_set, if the loads agree in their TTL and tags. The second form can treat
    // each row differently, so it has to call also_set itself.
    //   Rows (const std::vector<Key> &)
    //   Rows (const std::vector<Key> &, std::vector<load> &)
    class batch_loader
    {
    public:
        batch_loader() = default;

        template <class Function> batch_loader(Function function)
        {
            if constexpr (batch::template check_form<Function>())
                run_ = [shared = std::make_shared<const Function>(std::move(function))](
                           oneflight_load *const *loads, std::size_t count) {
                    batch::run(*shared, loads, count);
                };
        }

    private:
        friend cache;
        std::function<void(oneflight_load *const *, std::size_t)> run_;
    };

    // Each may be empty. Without `load_one`, single gets go to `load_many` as well.
    struct callbacks {
        loader load_one = {};
        batch_loader load_many = {};
        // It must not throw. It is not told of an entry whose key or value cannot be decoded.
        std::function<void(const Key &, const value_type &, oneflight_removal)> on_remove = {};
    };

    explicit cache(const options &settings = {}) : cache(callbacks(), settings)
    {
    }

    explicit cache(loader load_one, const options &settings = {})
        : cache(callbacks{std::move(load_one)}, settings)
    {
    }

    explicit cache(callbacks functions, const options &settings = {})
        : cache(std::move(functions), settings, [](const oneflight_options &native) {
              oneflight_cache *made = nullptr;
              detail::check(oneflight_new(&native, &made));
              return backend{made, made, [](void *owner) {
                                 oneflight_free(static_cast<oneflight_cache *>(owner));
                             }};
          })
    {
    }

    // Threads share a cache by reference, so it stays where it is.
    cache(const cache &) = delete;
    cache &operator=(const cache &) = delete;

    // Ends every wait with ECLOSED, and waits for the loaders and callbacks that are running. It
    // waits for no promise and no queue. A function that the cache calls must not destroy it,
    // unless that is a callback which a queue runs.
    ~cache()
    {
        state_->shut_down();
        if (share_.use_count() > 1) {
            // The C cache stays for now, so the listener and a recording have to catch up here.
            oneflight_maintain(native_handle());
            oneflight_record_stop(native_handle());
        }
        state_->functions.load_one = {};
        state_->functions.load_many = {};
    }

    // ---- Getting ----
    //
    // get and try_get take (key), (key, timeout), (key, request), (key, loader) or
    // (key, loader, request). That loader is not used after the call has returned, so it may
    // capture local variables by reference. The exceptions are a call with a timeout or a stop, and
    // a loader that is wrapped in oneflight::detached.

    result get(key_view key) const
    {
        result outcome = try_get(key);
        outcome.throw_if_failed();
        return outcome;
    }

    result get(key_view key, const request &given) const
    {
        return unless_failed(try_get(key, given));
    }

    result get(key_view key, duration timeout) const
    {
        return get(key, request{timeout});
    }

    template <class Function, class = detail::if_loader<Function>>
    result get(key_view key, Function load_one, const request &given = {}) const
    {
        return unless_failed(try_get(key, std::move(load_one), given));
    }

    result try_get(key_view key) const
    {
        return read(key, [this](std::string_view bytes, oneflight_result *into) {
            oneflight_get(native_handle(), bytes.data(), bytes.size(), into);
        });
    }

    result try_get(key_view key, const request &given) const
    {
        return read(key, [&](std::string_view bytes, oneflight_result *into) {
            get_with(detail::native_request(bytes, given), given.stop, into);
        });
    }

    result try_get(key_view key, duration timeout) const
    {
        return try_get(key, request{timeout});
    }

    template <class Function, class = detail::if_loader<Function>>
    result try_get(key_view key, Function load_one, const request &given = {}) const
    {
        const bool within_call = !detail::is_a<Function, detail::detached_loader> &&
                                 given.timeout.native() == ONEFLIGHT_FOREVER && !given.stop;
        return read(key, [&](std::string_view bytes, oneflight_result *into) {
            detail::native_request native(bytes, given);
            loading::with_loader(*state_, native, load_one, within_call,
                                 [&] { get_with(native, given.stop, into); });
        });
    }

    // Returns a result for each key of a range, in order, or throws the first failure.
    template <class Keys = std::initializer_list<Key>>
    std::vector<result> get_many(const Keys &wanted, const request &given = {}) const
    {
        std::vector<result> outcomes = try_get_many(wanted, given);
        for (const result &outcome : outcomes)
            outcome.throw_if_failed();
        return outcomes;
    }

    // This throws no failure of a get, but it can throw std::bad_alloc.
    template <class Keys = std::initializer_list<Key>>
    std::vector<result> try_get_many(const Keys &wanted, const request &given = {}) const
    {
        std::vector<std::string> encoded;
        for (const auto &key : wanted)
            encoded.push_back(key_bytes<Key>(key));
        detail::native_request shared({}, given);
        auto cancel = given.stop.native();
        shared.cancel = cancel.get();
        std::vector<oneflight_request> requests(encoded.size(), shared);
        for (std::size_t i = 0; i < encoded.size(); i++) {
            requests[i].key = encoded[i].data();
            requests[i].key_size = encoded[i].size();
        }
        std::vector<oneflight_result> natives(encoded.size());
        std::vector<result> outcomes;
        outcomes.reserve(encoded.size());
        oneflight_get_many(native_handle(), requests.data(), requests.size(), natives.data());
        for (const oneflight_result &native : natives)
            outcomes.emplace_back(native, nullptr);
        return outcomes;
    }

    // Calls `callback(result)` once, with what try_get would return. That happens at once if the
    // outcome is known, and otherwise in request.queue, or without one on the thread that ends the
    // wait. The callback must neither block nor throw. If this call throws, there is no callback.
    template <class Callback>
    void get_async(key_view key, Callback callback, const request &given = {}) const
    {
        keys::encode(key, [&](std::string_view bytes) {
            detail::get_async<result>(*state_, detail::native_request(bytes, given), given,
                                      callback);
        });
    }

    // The call does not wait for the loader, so that is always detached.
    template <class Function, class Callback, class = detail::if_loader<Callback>>
    void get_async(key_view key, Function load_one, Callback callback,
                   const request &given = {}) const
    {
        keys::encode(key, [&](std::string_view bytes) {
            detail::native_request native(bytes, given);
            loading::with_loader(*state_, native, load_one, false, [&] {
                detail::get_async<result>(*state_, native, given, callback);
            });
        });
    }

    // `co_await cache.co_get(key)` gives or throws what get would. The coroutine goes on where a
    // callback would run. It may be destroyed while it waits, by a thread that knows that it is not
    // about to be resumed, such as the one that runs its queue.
    detail::awaiter<result> co_get(key_view key, const request &given) const
    {
        return keys::encode(key, [&](std::string_view bytes) {
            return detail::awaiter<result>(*state_, bytes, request(given));
        });
    }

    detail::awaiter<result> co_get(key_view key) const
    {
        const request plain;
        return co_get(key, plain);
    }

#if defined(__GNUC__) && __GNUC__ < 13 && !defined(__clang__)
    // Make the request a variable. This compiler destroys the members of a struct twice if that is
    // written in braces within a co_await.
    void co_get(key_view key, request &&given) const = delete;
#endif

    result get_if_present(key_view key) const
    {
        return unless_failed(read(key, [this](std::string_view bytes, oneflight_result *into) {
            oneflight_get_if_present(native_handle(), bytes.data(), bytes.size(), into);
        }));
    }

    result peek(key_view key) const
    {
        return unless_failed(read(key, [this](std::string_view bytes, oneflight_result *into) {
            oneflight_peek(native_handle(), bytes.data(), bytes.size(), into);
        }));
    }

    // ---- Writing ----

    void set(key_view key, Value value, const request &given = {})
    {
        write(key, std::move(value), given, 0, nullptr);
    }

    void set(key_view key, Value value, duration ttl)
    {
        set(key, std::move(value), request{forever, {}, ttl});
    }

    // For a loader whose query has returned another row too: see oneflight_load_also_set. It is
    // here because a load does not know the type of its keys.
    static void also_set(const load &running, key_view key, Value value)
    {
        running.checked([&](oneflight_load *native) {
            return keys::encode(key, [&](std::string_view bytes) {
                return detail::also_set<Value, Codec>(native, bytes, std::move(value));
            });
        });
    }

    // These four return whether their condition held.
    bool set_if_absent(key_view key, Value value, const request &given = {})
    {
        return write(key, std::move(value), given, ONEFLIGHT_IF_ABSENT, nullptr);
    }

    bool set_if_same(key_view key, const result &seen, Value value, const request &given = {})
    {
        return write(key, std::move(value), given, 0, &seen.native());
    }

    bool invalidate_if_same(key_view key, const result &seen)
    {
        return detail::check(with_key(oneflight_invalidate_if_same, key, &seen.native()),
                             ONEFLIGHT_ECONFLICT);
    }

    // Returns whether the key has a value. That gets default_ttl if no TTL is given, and expires in
    // a nanosecond if the TTL is zero or less.
    bool touch(key_view key, std::optional<duration> ttl = {})
    {
        oneflight_duration native = !ttl ? 0 : ttl->native() > 0 ? ttl->native() : 1;
        return detail::check(with_key(oneflight_touch, key, native));
    }

    void invalidate(key_view key)
    {
        detail::check(with_key(oneflight_invalidate, key));
    }

    void invalidate_tag(const std::string &tag)
    {
        detail::check(oneflight_invalidate_tag(native_handle(), detail::tag_name(tag)));
    }

    // The filter is a `bool (const Key &)`. A key for which it throws is invalidated, and the first
    // exception is rethrown when all the keys have had their turn.
    template <class Filter> void invalidate_matching(Filter matches)
    {
        std::exception_ptr first;
        auto judge = [&](std::string_view bytes) {
            bool verdict = true;
            auto thrown = detail::thrown_by([&] { verdict = matches(keys::decode(bytes)); });
            first = first ? first : thrown;
            return verdict;
        };
        auto filter = [](const char *key, std::size_t size, void *context) {
            return (*static_cast<decltype(judge) *>(context))({key, size});
        };
        detail::check(oneflight_invalidate_matching(native_handle(), filter, &judge));
        if (first)
            std::rethrow_exception(first);
    }

    void clear()
    {
        detail::check(oneflight_clear(native_handle()));
    }

    void expire(key_view key)
    {
        detail::check(with_key(oneflight_expire, key));
    }

    void expire_tag(const std::string &tag)
    {
        detail::check(oneflight_expire_tag(native_handle(), detail::tag_name(tag)));
    }

    void expire_all()
    {
        detail::check(oneflight_expire_all(native_handle()));
    }

    // Returns false if the queue of loads is full.
    bool refresh(key_view key, const request &given = {})
    {
        return keys::encode(key, [&](std::string_view bytes) {
            detail::native_request native(bytes, given);
            return detail::check(oneflight_refresh(native_handle(), &native), ONEFLIGHT_EBUSY);
        });
    }

    // The call does not wait for the loader, so that is always detached.
    template <class Function, class = detail::if_loader<Function>>
    bool refresh(key_view key, Function load_one, const request &given = {})
    {
        bool started = false;
        keys::encode(key, [&](std::string_view bytes) {
            detail::native_request native(bytes, given);
            loading::with_loader(*state_, native, load_one, false, [&] {
                started =
                    detail::check(oneflight_refresh(native_handle(), &native), ONEFLIGHT_EBUSY);
            });
        });
        return started;
    }

    // ---- The cache as a whole ----

    // Takes a function of (const Key &, const value_type &), or with a oneflight_entry_info as its
    // third argument, which may return false to stop. An exception stops it too, and is rethrown.
    template <class Visitor> void for_each(Visitor visit) const
    {
        std::exception_ptr thrown;
        auto step = [&](const oneflight_entry_info &entry) {
            bool go_on = false;
            thrown = detail::thrown_by([&] { go_on = visit_entry(visit, entry); });
            return go_on;
        };
        auto visitor = [](const oneflight_entry_info *entry, void *context) {
            return (*static_cast<decltype(step) *>(context))(*entry);
        };
        detail::check(oneflight_for_each(native_handle(), visitor, &step));
        if (thrown)
            std::rethrow_exception(thrown);
    }

    // save and restore return the number of values. If a system call fails, they throw its errno.
    std::size_t save(const std::string &path) const
    {
        static_assert(!std::is_void_v<Codec>, "A snapshot holds bytes: give the cache a codec.");
        std::size_t count = 0;
        check_file(oneflight_save(native_handle(), path.c_str(), &count), path);
        return count;
    }

    // Returns std::nullopt if there is no such file.
    std::optional<std::size_t> restore(const std::string &path, duration max_ttl)
    {
        static_assert(!std::is_void_v<Codec>, "A snapshot holds bytes: give the cache a codec.");
        std::size_t count = 0;
        auto status = oneflight_restore(native_handle(), path.c_str(), max_ttl.native(), &count);
        return check_file(status, path) ? std::optional(count) : std::nullopt;
    }

    // Calls `observer(const Key &, const oneflight_event &)` on many threads at once, until the
    // returned object is destroyed. It must not throw, and is not told of a key that cannot be
    // decoded. A second observer is refused with EBUSY.
    template <class Observer> observation observe(Observer observer)
    {
        auto shared = std::make_shared<const Observer>(std::move(observer));
        return observation(share_, [shared](const oneflight_event &event) {
            std::optional<Key> key;
            if (!detail::thrown_by([&] { key.emplace(keys::decode({event.key, event.key_size})); }))
                (*shared)(std::as_const(*key), event);
        });
    }

    // Records events for oneflight-replay, until stop_recording or until the file has `max_size`.
    void record(const std::string &path, std::size_t max_size)
    {
        check_file(oneflight_record(native_handle(), path.c_str(), max_size), path);
    }

    void stop_recording()
    {
        check_file(oneflight_record_stop(native_handle()), "the recording");
    }

    void resize(std::size_t max_entries, std::size_t max_bytes)
    {
        values::check_limit(max_bytes);
        detail::check(oneflight_resize(native_handle(), max_entries, max_bytes));
    }

    oneflight_stats stats() const noexcept
    {
        oneflight_stats figures = ONEFLIGHT_STATS_INIT;
        oneflight_get_stats(native_handle(), &figures);
        return figures;
    }

    std::chrono::nanoseconds maintain()
    {
        return std::chrono::nanoseconds(oneflight_maintain(native_handle()));
    }

    void close()
    {
        oneflight_close(native_handle());
    }

    // For the rest of the C API, with key_bytes for keys. The objects of values and failures are
    // taken to be this layer's own, so give the cache none through it.
    oneflight_cache *native_handle() const noexcept
    {
        return backend_.cache;
    }

protected:
    // The C cache is freed by `free(owner)`. Its owner is the cache itself, or a Redis tier.
    struct backend {
        oneflight_cache *cache;
        void *owner;
        void (*free)(void *owner);
    };

    template <class Make>
    cache(callbacks functions, const options &settings, Make make)
        : state_(std::make_shared<state>(std::move(functions))),
          backend_(make(native_options(settings))),
          share_(state_->own(backend_.cache, backend_.owner, backend_.free))
    {
    }

    void *owner() const noexcept
    {
        return backend_.owner;
    }

private:
    friend detail::cache_access;

    // The context of the functions that the C cache calls.
    struct state : detail::core {
        explicit state(callbacks &&given) : functions(std::move(given))
        {
        }

        callbacks functions;
    };

    oneflight_options native_options(const options &settings)
    {
        oneflight_options native = settings.to_native();
        values::check_limit(native.max_bytes);
        if (settings.origin)
            state_->origin = *settings.origin;
        const callbacks &functions = state_->functions;
        if (functions.load_one.run_)
            native.loader = run_loader;
        else if (functions.load_many.run_ && native.max_batch_size == 0)
            native.loader = run_batch_of_one;
        native.batch_loader = functions.load_many.run_ ? run_batch_loader : nullptr;
        native.on_remove = functions.on_remove ? run_listener : nullptr;
        native.loader_context = native.listener_context = state_.get();
        if (const char *fault = oneflight_options_check(&native))
            throw std::system_error(ONEFLIGHT_EINVAL, fault);
        return native;
    }

    static oneflight_status run_loader(oneflight_load *native, void *context)
    {
        state &self = *static_cast<state *>(context);
        detail::gate::pass pass(self.running);
        return pass ? self.functions.load_one.run_(self, native) : ONEFLIGHT_ECLOSED;
    }

    static void run_batch_loader(oneflight_load *const *loads, std::size_t count, void *context)
    {
        state &self = *static_cast<state *>(context);
        if (detail::gate::pass pass(self.running); pass)
            return self.functions.load_many.run_(loads, count);
        for (std::size_t i = 0; i < count; i++)
            oneflight_load_finish(loads[i], ONEFLIGHT_ECLOSED);
    }

    static oneflight_status run_batch_of_one(oneflight_load *native, void *context)
    {
        run_batch_loader(&native, 1, context);
        return ONEFLIGHT_PENDING; // the batch loader has finished it
    }

    static void run_listener(const void *key_data, std::size_t key_size, const void *data,
                             std::size_t size, oneflight_removal why, void *context) noexcept
    {
        std::optional<Key> key;
        typename values::pointer value{};
        auto undecodable = detail::thrown_by([&] {
            key.emplace(keys::decode({static_cast<const char *>(key_data), key_size}));
            value = values::read(data, size);
        });
        if (!undecodable)
            static_cast<state *>(context)->functions.on_remove(*key, *value, why);
    }

    template <class Visitor>
    static bool visit_entry(Visitor &visit, const oneflight_entry_info &entry)
    {
        const Key key = keys::decode({entry.key, entry.key_size});
        auto value = values::read(entry.data, entry.size);
        auto call = [&] {
            if constexpr (std::is_invocable_v<Visitor &, const Key &, const value_type &>)
                return visit(key, *value);
            else
                return visit(key, *value, entry);
        };
        if constexpr (std::is_void_v<decltype(call())>) {
            call();
            return true;
        } else {
            return call();
        }
    }

    template <class Get> static result read(key_view key, Get get)
    {
        return result(detail::filled_by(), [&](oneflight_result *into) {
            try {
                keys::encode(key, [&](std::string_view bytes) { get(bytes, into); });
            } catch (const std::bad_alloc &) {
                *into = detail::bare_result(ONEFLIGHT_ENOMEM);
            }
        });
    }

    static result unless_failed(result outcome)
    {
        outcome.throw_if_failed();
        return outcome;
    }

    void get_with(oneflight_request native, const stop_signal &stop, oneflight_result *into) const
    {
        std::shared_ptr<oneflight_cancel> subscription;
        if (stop.needs_subscription()) {
            if (detail::get_cached(native_handle(), native, false, into))
                return;
            subscription = stop.native();
        }
        native.cancel = subscription ? subscription.get() : stop.token();
        oneflight_get_with(native_handle(), &native, into);
    }

    template <class Call, class... More>
    oneflight_status with_key(Call call, key_view key, More... more) const
    {
        return keys::encode(key, [&](std::string_view bytes) {
            return call(native_handle(), bytes.data(), bytes.size(), more...);
        });
    }

    bool write(key_view key, Value &&value, const request &given, std::uint64_t flags,
               const oneflight_result *if_same)
    {
        oneflight_cache *handle = native_handle();
        oneflight_status status = keys::encode(key, [&](std::string_view bytes) {
            detail::native_request native(bytes, given);
            native.flags = flags | (given.keep_ttl ? ONEFLIGHT_KEEP_TTL : 0);
            native.if_same = if_same;
            try {
                return values::store(
                    std::move(value),
                    [&](auto... data) { return oneflight_set_with(handle, &native, data...); },
                    [&](auto... data) {
                        return oneflight_set_object_with(handle, &native, data...);
                    });
            } catch (...) { // as in C, a set that fails still removes the old value
                if (!flags && !if_same)
                    oneflight_invalidate(handle, bytes.data(), bytes.size());
                throw;
            }
        });
        return detail::check(status, ONEFLIGHT_ECONFLICT);
    }

    static bool check_file(oneflight_status status, const std::string &path)
    {
        if (status == ONEFLIGHT_EIO)
            throw std::system_error(errno, std::generic_category(), path);
        if (status < 0)
            throw std::system_error(status, path);
        return status == ONEFLIGHT_OK;
    }

    const std::shared_ptr<state> state_;
    const backend backend_;
    const detail::share share_; // last, so that the C cache is freed while the others are valid
};

} // namespace oneflight

#endif
