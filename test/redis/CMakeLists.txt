if(NOT TARGET oneflight::redis)
    return()
endif()
find_program(ONEFLIGHT_REDIS_SERVER NAMES redis-server valkey-server)
if(NOT ONEFLIGHT_REDIS_SERVER)
    oneflight_skip("the tests of the Redis tier" redis-server)
    return()
endif()
find_program(ONEFLIGHT_SETPRIV setpriv)
if(NOT ONEFLIGHT_SETPRIV)
    oneflight_skip("the tests of the Redis tier" util-linux)
    return()
endif()
oneflight_need(ok "the tests of the Redis tier" hiredis liburiparser)

add_executable(redis-test-client client.c)
oneflight_strict(redis-test-client)
target_link_libraries(redis-test-client PRIVATE oneflight::redis)

oneflight_add_suite(test-redis
    SOURCES fleet.c server.c
        invalidation.c loading.c options.c outage.c processes.c records.c
    LIBRARIES oneflight::redis oneflight::testing PkgConfig::hiredis
    LABELS slow)
add_dependencies(test-redis redis-test-client)
target_compile_definitions(test-redis PRIVATE
    REDIS_SERVER="${ONEFLIGHT_REDIS_SERVER}" CLIENT="$<TARGET_FILE:redis-test-client>")

oneflight_add_suite(test-redis-fork
    SOURCES fleet.c server.c fork_waits.c
    LIBRARIES oneflight_redis_objects oneflight::testing PkgConfig::hiredis PkgConfig::liburiparser)
target_include_directories(test-redis-fork PRIVATE "${PROJECT_SOURCE_DIR}/lib/redis")
target_compile_definitions(test-redis-fork PRIVATE REDIS_SERVER="${ONEFLIGHT_REDIS_SERVER}")
target_link_options(test-redis-fork PRIVATE
    "LINKER:--wrap=pthread_cond_wait,--wrap=pthread_cond_timedwait")
