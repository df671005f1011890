// Observers and recordings.
#include "support.hpp"

#include <sys/stat.h>

TestSuite(observers, .timeout = 120);

Test(observers, one_is_told_of_typed_keys_until_its_observation_or_its_cache_goes)
{
    std::vector<std::pair<int, oneflight_event_kind>> told;
    auto note = [&](int id, const oneflight_event &event) { told.emplace_back(id, event.kind); };
    oneflight::observation outlasting;
    names cache;
    {
        auto observing = cache.observe(note);
        CHECK(THROWN(cache.observe(note)) == describe(ONEFLIGHT_EBUSY));
        cache.set(1, "v");
        cache.get(1);
        oneflight_set(cache.native_handle(), "no int", 6, "", 0, 0);
    }
    cache.get(1);
    outlasting = cache.observe(note);
    cache.set(2, "v");
    CHECK(told == decltype(told){{1, ONEFLIGHT_EVENT_SET},
                                 {1, ONEFLIGHT_EVENT_GET},
                                 {2, ONEFLIGHT_EVENT_SET}});
}

Test(observers, one_may_end_its_own_observation_and_another_may_follow)
{
    names cache;
    int calls = 0;
    oneflight::observation observing;
    observing = cache.observe([&](int, const oneflight_event &) {
        observing = {};
        calls++;
    });
    cache.set(1, "v");
    cache.set(2, "v");
    CHECK(calls == 1);
    observing = cache.observe([&](int id, const oneflight_event &) { calls += id; });
    cache.set(10, "v");
    CHECK(calls == 11);
}

Test(observers, a_recording_is_written_or_its_errno_is_thrown)
{
    char folder[] = "/tmp/oneflight-cpp-XXXXXX";
    const std::string path = mkdtemp(folder) + std::string("/recording");
    names cache;
    CHECK(THROWN(cache.record(path + "/below", 1 << 20)) == std::strerror(ENOENT));
    cache.record(path, 1 << 20);
    cache.set(1, "v");
    cache.stop_recording();
    struct stat file;
    CHECK(stat(path.c_str(), &file) == 0 && file.st_size > 0);
    unlink(path.c_str());
    rmdir(folder);
}
