// Part of <oneflight/oneflight.hpp>: an observer that lasts as long as a variable does.
#ifndef ONEFLIGHT_CPP_OBSERVATION_HPP
#define ONEFLIGHT_CPP_OBSERVATION_HPP

#include <oneflight/cpp/error.hpp>
#include <oneflight/cpp/lifetime.hpp>

#include <functional>

namespace oneflight
{

// What cache::observe returns. The observer is called until this or its cache is destroyed, and
// either destructor waits for the calls that are running.
class [[nodiscard]] observation
{
public:
    observation() = default;
    observation(observation &&) = default;

    observation(const detail::share &cache, std::function<void(const oneflight_event &)> function)
    {
        auto made = std::make_shared<observer>();
        made->function = std::move(function);
        auto report = [](const oneflight_event *event, void *context) noexcept {
            if (auto &self = *static_cast<observer *>(context); !self.is_muted)
                self.function(*event);
        };
        if (cache->has_muted_observer.exchange(false))
            remove_observer(*cache);
        detail::check(oneflight_observe(cache->native, report, made.get()));
        cache->observer = observer_ = std::move(made);
        cache_ = cache;
    }

    observation &operator=(observation other) noexcept
    {
        cache_.swap(other.cache_);
        observer_.swap(other.observer_);
        return *this;
    }

    ~observation()
    {
        if (detail::share cache = cache_.lock()) {
            observer_->is_muted = true;
            if (remove_observer(*cache))
                observer_->function = nullptr;
        }
    }

private:
    struct observer {
        std::function<void(const oneflight_event &)> function;
        std::atomic<bool> is_muted{false};
    };

    // From inside the observer the C library cannot remove it, and this gives false. The observer
    // then stays in the cache, muted, until the next observation takes its place.
    static bool remove_observer(detail::core &cache) noexcept
    {
        bool removed = oneflight_observe(cache.native, nullptr, nullptr) == ONEFLIGHT_OK;
        if (!removed)
            cache.has_muted_observer = true;
        return removed;
    }

    std::weak_ptr<detail::core> cache_;
    std::shared_ptr<observer> observer_;
};

} // namespace oneflight

#endif
