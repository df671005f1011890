// Part of <oneflight/oneflight.hpp>: what a loader can do with its load, at once or later.
#ifndef ONEFLIGHT_CPP_LOAD_HPP
#define ONEFLIGHT_CPP_LOAD_HPP

#include <oneflight/cpp/request.hpp>
#include <oneflight/cpp/value.hpp>

namespace oneflight
{

template <class Key, class Value, class Codec> class cache;
template <class Value, class Codec> class promise;

namespace detail
{

template <class Value, class Codec> void set_value(oneflight_load *load, Value &&value)
{
    check(value_format<Value, Codec>::store(
        std::move(value), [=](auto... bytes) { return oneflight_load_set(load, bytes...); },
        [=](auto... object) { return oneflight_load_set_object(load, object...); }));
}

template <class Value, class Codec>
oneflight_status also_set(oneflight_load *load, std::string_view key, Value &&value)
{
    return value_format<Value, Codec>::store(
        std::move(value),
        [=](auto... bytes) {
            return oneflight_load_also_set(load, key.data(), key.size(), bytes...);
        },
        [=](auto... object) {
            return oneflight_load_also_set_object(load, key.data(), key.size(), object...);
        });
}

// The error code of a load whose reserved bytes have not been filled in.
inline constexpr int unfilled = INT_MIN;

// The status of a load whose loader is done. If it has set or kept no value, the row is missing.
inline oneflight_status conclude(oneflight_load *load, std::exception_ptr &&thrown) noexcept
{
    if (thrown)
        return fail(load, std::move(thrown));
    int code = 0;
    oneflight_load_error(load, &code);
    if (code == unfilled)
        return ONEFLIGHT_ELOAD;
    return oneflight_load_value(load, nullptr) ? ONEFLIGHT_OK : ONEFLIGHT_NOT_FOUND;
}

// What the copies of a promise share. The cache's destructor takes the load away from it, unless
// pointers into that load have been lent to the program.
class pending_load
{
public:
    pending_load(core &cache, oneflight_load *native, std::shared_ptr<const void> key,
                 std::shared_ptr<const void> loader)
        : cache_(cache.shared_from_this()), place_(cache.add_promise(native)), native_(native),
          key_(std::move(key)), loader_(std::move(loader))
    {
    }

    pending_load(const pending_load &) = delete;
    pending_load &operator=(const pending_load &) = delete;

    ~pending_load()
    {
        answer([](oneflight_load *native) {
            return oneflight_load_fail(native, 0, "the promise was dropped");
        });
    }

    // Calls `function` with the load, or with null if that has been answered or taken away. An
    // answer from another thread waits meanwhile, because it frees the load.
    template <class Function> auto use(Function &&function)
    {
        gate::pass pass(cache_->running);
        std::lock_guard lock(mutex_);
        return function(pass || is_lent_ ? native_ : nullptr);
    }

    // Returns the load, or null. It now stays valid until the answer, even if the cache goes.
    oneflight_load *lend() noexcept
    {
        return use([this](oneflight_load *native) {
            if (native && !std::exchange(is_lent_, true)) {
                share_ = cache_->new_share();
                cache_->remove_promise(place_);
            }
            return native;
        });
    }

    // The first call finishes the load with the status that `function(load)` returns.
    template <class Function> void answer(Function &&function)
    {
        gate::pass pass(cache_->running);
        oneflight_load *native = take(pass);
        if (!native)
            return;
        oneflight_status status = function(native);
        previous.reset();
        oneflight_load_finish(native, status);
        loader_.reset();
        share_.reset();
    }

    std::shared_ptr<const void> previous; // see load::previous; only for a thread that has the load

private:
    // Returns the load, which no other thread can use from then on, or null if it is gone.
    oneflight_load *take(const gate::pass &pass) noexcept
    {
        std::lock_guard lock(mutex_);
        if (!native_ || !(pass || is_lent_))
            return nullptr;
        if (!is_lent_)
            cache_->remove_promise(place_);
        return std::exchange(native_, nullptr);
    }

    const std::shared_ptr<core> cache_;
    const core::promise_list::iterator place_;
    std::recursive_mutex mutex_; // the `fill` of a reserve may call the load's other methods
    oneflight_load *native_;     // guarded by mutex_
    bool is_lent_ = false;       // guarded by mutex_
    share share_;                // held from the lending until the answer
    const std::shared_ptr<const void> key_;
    std::shared_ptr<const void> loader_; // that of one get
};

} // namespace detail

// A loader's second argument, if it wants one. Each call is the oneflight_load_ call of that name.
// The load of a promise does nothing once that has answered or its cache has been destroyed.
template <class Value, class Codec = void> class load
{
    using format = detail::value_format<Value, Codec>;

public:
    explicit load(oneflight_load *native) noexcept : native_(native)
    {
    }

    // Zero or less keeps the value out of the cache.
    void set_ttl(duration ttl) const noexcept
    {
        call(oneflight_load_set_ttl, ttl.native_ttl());
    }

    void limit_stale(duration limit) const noexcept
    {
        call(oneflight_load_limit_stale, limit.native());
    }

    void set_cost(duration cost) const noexcept
    {
        call(oneflight_load_set_cost, cost.native());
    }

    void add_tag(const std::string &tag) const
    {
        checked(oneflight_load_add_tag, detail::tag_name(tag));
    }

    std::chrono::nanoseconds time_left() const noexcept
    {
        return std::chrono::nanoseconds(call(oneflight_load_time_left));
    }

    bool is_refresh() const noexcept
    {
        return call(oneflight_load_is_refresh, nullptr);
    }

    std::size_t waiters() const noexcept
    {
        return call(oneflight_load_waiters);
    }

    void pause_origin(duration pause) const noexcept
    {
        call(oneflight_load_pause_origin, pause.native());
    }

    void set_private(duration remember = options::off) const noexcept
    {
        call(oneflight_load_set_private, remember.native());
    }

    // `return load.reserve(size, fill)` has `fill(char *)` write the encoded value where the cache
    // will keep it. If `fill` returns a smaller size, the value ends there. A second call keeps the
    // bytes that fit. If `fill` throws, the load fails even if the loader catches that.
    template <class Fill> std::nullopt_t reserve(std::size_t size, Fill fill) const
    {
        static_assert(!std::is_void_v<Codec>, "reserve is for the bytes of a cache with a codec. "
                                              "Without one a value is moved, and never copied.");
        checked([&](oneflight_load *native) {
            auto thrown = detail::thrown_by([&] { fill_reserved(native, size, fill); });
            if (thrown) {
                oneflight_load_fail(native, detail::unfilled, "a reserved value was not filled in");
                std::rethrow_exception(thrown);
            }
            return ONEFLIGHT_OK;
        });
        return std::nullopt;
    }

    // The key's old value, or null if there is none. It lasts until the load has its answer.
    const typename format::type *previous() const
    {
        if (!native_handle()) // this lends the load of a promise
            return nullptr;
        return call([this](oneflight_load *native) { return read_previous(native); });
    }

    // `return load.keep()` makes the previous value this load's.
    std::nullopt_t keep() const
    {
        checked(oneflight_load_keep);
        return std::nullopt;
    }

    oneflight_load *native_handle() const noexcept
    {
        return pending_ ? pending_->lend() : native_;
    }

private:
    template <class, class, class> friend class cache;
    friend promise<Value, Codec>;

    explicit load(std::shared_ptr<detail::pending_load> pending) noexcept
        : pending_(std::move(pending))
    {
    }

    const typename format::type *read_previous(oneflight_load *native) const
    {
        std::size_t size = 0;
        const void *data = native ? oneflight_load_previous(native, &size) : nullptr;
        if (!data)
            return nullptr;
        if constexpr (std::is_void_v<Codec>) {
            return format::read(data, size);
        } else {
            using pointer = typename format::pointer;
            std::shared_ptr<const void> &decoded = pending_ ? pending_->previous : previous_;
            if (!decoded)
                decoded = std::make_shared<pointer>(format::read(data, size));
            return std::addressof(**static_cast<const pointer *>(decoded.get()));
        }
    }

    template <class Fill>
    static void fill_reserved(oneflight_load *native, std::size_t size, Fill &fill)
    {
        auto reserve_bytes = [native](std::size_t count) {
            void *bytes = oneflight_load_reserve(native, count);
            return bytes ? static_cast<char *>(bytes) : throw std::bad_alloc();
        };
        if constexpr (std::is_void_v<std::invoke_result_t<Fill &, char *>>) {
            fill(reserve_bytes(size));
        } else {
            auto used = static_cast<std::size_t>(fill(reserve_bytes(size)));
            if (used > size) // as the -1 of a read that has failed is
                throw std::system_error(ONEFLIGHT_EINVAL, "fill returned more than was reserved");
            if (used < size)
                reserve_bytes(used);
        }
    }

    // The C functions take a null load, and then do nothing.
    template <class Function, class... More> auto call(Function function, More... more) const
    {
        auto on = [&](oneflight_load *native) { return function(native, more...); };
        return pending_ ? pending_->use(on) : on(native_);
    }

    template <class Function, class... More> void checked(Function function, More... more) const
    {
        detail::check(call([&](oneflight_load *native) {
            return native ? function(native, more...) : ONEFLIGHT_OK;
        }));
    }

    oneflight_load *native_ = nullptr;
    std::shared_ptr<detail::pending_load> pending_;
    mutable std::shared_ptr<const void> previous_;
};

// The second argument of a loader that answers later, from any thread. Of its copies, the first to
// answer counts, and if all are destroyed without an answer, the load fails. It may outlive its
// cache, and then does nothing.
template <class Value, class Codec = void> class promise
{
public:
    explicit promise(std::shared_ptr<detail::pending_load> pending) noexcept
        : pending_(std::move(pending))
    {
    }

    oneflight::load<Value, Codec> load() const noexcept
    {
        return oneflight::load<Value, Codec>(pending_);
    }

    // std::nullopt is a missing row.
    void set_value(std::optional<Value> value) const
    {
        answer([&](oneflight_load *native) {
            auto thrown = detail::thrown_by([&] {
                if (value)
                    detail::set_value<Value, Codec>(native, std::move(*value));
            });
            return detail::conclude(native, std::move(thrown));
        });
    }

    void set_exception(std::exception_ptr exception) const
    {
        answer([&](oneflight_load *native) { return detail::fail(native, std::move(exception)); });
    }

private:
    // The answer runs the callbacks of the gets, and one of those may destroy this promise.
    template <class Function> void answer(Function function) const
    {
        if (auto pending = pending_)
            pending->answer(function);
    }

    std::shared_ptr<detail::pending_load> pending_;
};

} // namespace oneflight

#endif
