// The Redis tier for C++: a cache of <oneflight/oneflight.hpp> whose loads a whole fleet shares.
// Link with oneflight-redis. <oneflight/redis.h> says what each call does.
#ifndef ONEFLIGHT_REDIS_HPP
#define ONEFLIGHT_REDIS_HPP

#include <oneflight/oneflight.hpp>
#include <oneflight/redis.h>

namespace oneflight
{

// The writes that it inherits reach the fleet as those of oneflight_redis_cache do. A loader's
// exception reaches the callers in other processes as a std::system_error with ONEFLIGHT_ELOAD and
// the exception's text.
template <class Key, class Value, class Codec> class redis_cache : public cache<Key, Value, Codec>
{
    static_assert(!std::is_void_v<Codec>, "Redis holds bytes: give the cache a codec.");
    using base = cache<Key, Value, Codec>;

public:
    redis_cache(const oneflight_redis_options &redis, typename base::loader load_one,
                const options &settings = {})
        : redis_cache(redis, typename base::callbacks{std::move(load_one)}, settings)
    {
    }

    redis_cache(const oneflight_redis_options &redis, typename base::callbacks functions,
                const options &settings = {})
        : base(std::move(functions), settings, [&](const oneflight_options &native) {
              oneflight_redis *tier = nullptr;
              check(oneflight_redis_new(&redis, &native, &tier));
              return typename base::backend{
                  oneflight_redis_cache(tier), tier,
                  [](void *owner) { oneflight_redis_free(static_cast<oneflight_redis *>(owner)); }};
          })
    {
    }

    // These wait for Redis, and return whether it has confirmed.
    bool invalidate_everywhere(key_view<Key> key)
    {
        return detail::key_format<Key>::encode(key, [this](std::string_view bytes) {
            return confirmed(oneflight_redis_invalidate(tier(), bytes.data(), bytes.size()));
        });
    }

    bool invalidate_tag_everywhere(const std::string &tag)
    {
        return confirmed(oneflight_redis_invalidate_tag(tier(), detail::tag_name(tag)));
    }

    bool clear_everywhere()
    {
        return confirmed(oneflight_redis_clear(tier()));
    }

    bool flush(std::chrono::nanoseconds timeout)
    {
        return confirmed(oneflight_redis_flush(tier(), timeout.count()));
    }

    void forget_copies()
    {
        check(oneflight_redis_forget_copies(tier()));
    }

    // For the rest of <oneflight/redis.h>.
    oneflight_redis *tier() const noexcept
    {
        return static_cast<oneflight_redis *>(this->owner());
    }

private:
    static void check(oneflight_status status)
    {
        if (status < 0)
            throw std::system_error(status, oneflight_redis_error());
    }

    static bool confirmed(oneflight_status status)
    {
        if (status != ONEFLIGHT_EUNAVAILABLE)
            check(status);
        return status == ONEFLIGHT_OK;
    }
};

} // namespace oneflight

#endif
