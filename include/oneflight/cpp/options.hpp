// Part of <oneflight/oneflight.hpp>: durations, and the options of a cache.
#ifndef ONEFLIGHT_CPP_OPTIONS_HPP
#define ONEFLIGHT_CPP_OPTIONS_HPP

#include <oneflight/cpp/origin.hpp>

#include <chrono>

namespace oneflight
{

// Takes any std::chrono::duration. One beyond 292 years, such as seconds::max(), is `forever`.
class duration
{
public:
    template <class Rep, class Period>
    constexpr duration(std::chrono::duration<Rep, Period> span) noexcept : count_(saturate(span))
    {
    }

    constexpr oneflight_duration native() const noexcept
    {
        return count_;
    }

    // The duration as the TTL of one value. In C a TTL of 0 selects the default. A computed
    // remainder may well be 0, so here that counts as already expired.
    constexpr oneflight_duration native_ttl() const noexcept
    {
        return count_ > 0 ? count_ : ONEFLIGHT_NO_CACHE;
    }

private:
    template <class Span> static constexpr oneflight_duration saturate(Span span) noexcept
    {
        constexpr double limit = 9.2e18;
        double nanoseconds = std::chrono::duration<double, std::nano>(span).count();
        if (nanoseconds >= limit)
            return ONEFLIGHT_FOREVER;
        if (nanoseconds > -limit)
            return std::chrono::ceil<std::chrono::nanoseconds>(span).count();
        return ONEFLIGHT_NO_CACHE;
    }

    oneflight_duration count_;
};

inline constexpr duration forever = std::chrono::nanoseconds::max();
inline constexpr duration no_cache = std::chrono::nanoseconds::min();

// Each field means what it does in oneflight_options.
struct options {
    static constexpr oneflight_options defaults = ONEFLIGHT_OPTIONS_INIT;
    static constexpr duration off = std::chrono::nanoseconds::zero();

    duration default_ttl = std::chrono::nanoseconds(defaults.default_ttl);
    duration idle_ttl = off;
    std::size_t max_entries = 0;
    std::size_t max_bytes = 0;
    std::uint64_t eviction = ONEFLIGHT_EVICTION_DEFAULT;

    duration load_timeout = std::chrono::nanoseconds(defaults.load_timeout);
    double refresh_ahead = 0;
    double ttl_jitter = 0;
    duration stale_while_revalidate = off;
    duration stale_if_error = off;
    duration stale_if_slow = off;
    duration not_found_ttl = off;
    duration error_ttl = off;

    std::size_t max_loads = 0;
    std::size_t max_queued_loads = 0;
    std::size_t max_waiters = 0;
    std::size_t max_loader_threads = defaults.max_loader_threads;
    bool nonblocking_loader = false;
    bool cache_nothing = false;

    const oneflight::origin *origin = nullptr; // needed only until the cache has been made
    std::size_t max_batch_size = 0;
    duration batch_delay = off;

    // The remaining options, such as the clock, the allocator and manual_maintenance. An option of
    // those above may be set here instead, but two different settings of it are refused. So are C
    // loaders and listeners, which know nothing of the cache's types.
    oneflight_options native = defaults;

    oneflight_options to_native() const
    {
        oneflight_options all = native;
#define ONEFLIGHT_MERGE(field) merge(#field, plain(field), defaults.field, all.field)
        ONEFLIGHT_MERGE(default_ttl);
        ONEFLIGHT_MERGE(idle_ttl);
        ONEFLIGHT_MERGE(max_entries);
        ONEFLIGHT_MERGE(max_bytes);
        ONEFLIGHT_MERGE(eviction);
        ONEFLIGHT_MERGE(load_timeout);
        ONEFLIGHT_MERGE(refresh_ahead);
        ONEFLIGHT_MERGE(ttl_jitter);
        ONEFLIGHT_MERGE(stale_while_revalidate);
        ONEFLIGHT_MERGE(stale_if_error);
        ONEFLIGHT_MERGE(stale_if_slow);
        ONEFLIGHT_MERGE(not_found_ttl);
        ONEFLIGHT_MERGE(error_ttl);
        ONEFLIGHT_MERGE(max_loads);
        ONEFLIGHT_MERGE(max_queued_loads);
        ONEFLIGHT_MERGE(max_waiters);
        ONEFLIGHT_MERGE(max_loader_threads);
        ONEFLIGHT_MERGE(nonblocking_loader);
        ONEFLIGHT_MERGE(cache_nothing);
        ONEFLIGHT_MERGE(origin);
        ONEFLIGHT_MERGE(max_batch_size);
        ONEFLIGHT_MERGE(batch_delay);
#undef ONEFLIGHT_MERGE
        if (native.loader || native.batch_loader || native.on_remove)
            throw std::system_error(
                ONEFLIGHT_EINVAL, "options.native cannot have a loader, batch_loader or on_remove; "
                                  "pass them to the cache's constructor");
        return all;
    }

private:
    template <class Setting> static Setting plain(Setting setting) noexcept
    {
        return setting;
    }

    static oneflight_origin *plain(const oneflight::origin *setting) noexcept
    {
        return setting ? setting->native_handle() : nullptr;
    }

    static oneflight_duration plain(duration setting) noexcept
    {
        return setting.native();
    }

    template <class Setting>
    static void merge(const std::string &name, Setting given, Setting unset, Setting &in_native)
    {
        if (given == unset)
            return;
        if (in_native != unset && in_native != given)
            throw std::system_error(ONEFLIGHT_EINVAL,
                                    "options." + name + " and options.native." + name + " differ");
        in_native = given;
    }
};

} // namespace oneflight

#endif
