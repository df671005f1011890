// Part of <oneflight/oneflight.hpp>: the database or service that the loaders of some caches ask.
#ifndef ONEFLIGHT_CPP_ORIGIN_HPP
#define ONEFLIGHT_CPP_ORIGIN_HPP

#include <oneflight/cpp/error.hpp>

#include <memory>

namespace oneflight
{

// Each field means what it does in oneflight_origin_options.
struct origin_options {
    static constexpr oneflight_origin_options defaults = ONEFLIGHT_ORIGIN_OPTIONS_INIT;

    std::size_t min_calls = defaults.min_calls;
    std::size_t max_calls = defaults.max_calls;
    bool breaker = true;
    std::int64_t (*clock)(void *context) = nullptr;
    void *clock_context = nullptr;
};

// For options.origin. Copies are the same origin, and each cache keeps one.
class origin
{
public:
    explicit origin(const origin_options &settings = {})
    {
        oneflight_origin_options native = origin_options::defaults;
        native.min_calls = settings.min_calls;
        native.max_calls = settings.max_calls;
        native.flags = settings.breaker ? 0 : ONEFLIGHT_ORIGIN_NO_BREAKER;
        native.clock = settings.clock;
        native.clock_context = settings.clock_context;
        if (const char *fault = oneflight_origin_options_check(&native))
            throw std::system_error(ONEFLIGHT_EINVAL, fault);
        oneflight_origin *made = nullptr;
        detail::check(oneflight_origin_new(&native, &made));
        native_.reset(made, oneflight_origin_free);
    }

    oneflight_origin_stats stats() const noexcept
    {
        oneflight_origin_stats figures = ONEFLIGHT_ORIGIN_STATS_INIT;
        oneflight_origin_get_stats(native_handle(), &figures);
        return figures;
    }

    oneflight_origin *native_handle() const noexcept
    {
        return native_.get();
    }

private:
    std::shared_ptr<oneflight_origin> native_;
};

} // namespace oneflight

#endif
