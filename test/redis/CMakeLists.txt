if(NOT TARGET oneflight::redis)
    return()
endif()

# What is stored, read and written without a server.
set(library "${PROJECT_SOURCE_DIR}/lib")
oneflight_add_suite(test-redis-format
    SOURCES format.c "${library}/redis/protocol/names.c" "${library}/redis/protocol/notice.c"
        "${library}/redis/protocol/record.c"
    LIBRARIES oneflight_internal)

find_program(ONEFLIGHT_REDIS_SERVER NAMES redis-server valkey-server)
find_program(ONEFLIGHT_SETPRIV setpriv)
find_program(ONEFLIGHT_OPENSSL openssl)
foreach(need IN ITEMS REDIS_SERVER:redis-server SETPRIV:util-linux OPENSSL:openssl)
    string(REPLACE : ";" need ${need})
    list(POP_FRONT need variable)
    if(NOT ONEFLIGHT_${variable})
        oneflight_skip("the tests of the Redis tier" ${need})
        return()
    endif()
endforeach()
oneflight_need(ok "the tests of the Redis tier" hiredis)

add_executable(redis-test-client client.c)
oneflight_strict(redis-test-client)
target_link_libraries(redis-test-client PRIVATE oneflight::redis)

set(fixture clients.c fleet.c server.c)
set(libraries oneflight::redis oneflight::testing PkgConfig::hiredis)
oneflight_add_suite(test-redis
    SOURCES ${fixture} cluster.c credentials.c invalidation.c lifetimes.c loading.c options.c
        hearing.c local_writes.c origin.c outage.c outbox.c partitions.c processes.c records.c recovery.c resources.c sentinel.c
        tls.c writes.c
    LIBRARIES ${libraries}
    LABELS slow)
add_dependencies(test-redis redis-test-client)
target_compile_definitions(test-redis PRIVATE
    REDIS_SERVER="${ONEFLIGHT_REDIS_SERVER}" OPENSSL="${ONEFLIGHT_OPENSSL}"
    CLIENT="$<TARGET_FILE:redis-test-client>")

find_program(ONEFLIGHT_VALKEY_SERVER valkey-server)
set(ONEFLIGHT_MORE_REDIS_SERVERS "" CACHE STRING "Further servers to run the tier's tests on")
set(servers ${ONEFLIGHT_MORE_REDIS_SERVERS} ${ONEFLIGHT_VALKEY_SERVER})
list(REMOVE_ITEM servers "${ONEFLIGHT_REDIS_SERVER}" ONEFLIGHT_VALKEY_SERVER-NOTFOUND)
foreach(server IN LISTS servers)
    string(MAKE_C_IDENTIFIER "${server}" name)
    add_test(NAME test-redis-on${name} COMMAND test-redis --jobs=1)
    set_tests_properties(test-redis-on${name} PROPERTIES
        ENVIRONMENT "REDIS_SERVER=${server}" LABELS once TIMEOUT 300)
endforeach()

oneflight_add_criterion_executable(test-redis-mixed "${fixture};mixed.c" "${libraries}")
target_compile_definitions(test-redis-mixed PRIVATE REDIS_SERVER="${ONEFLIGHT_REDIS_SERVER}")
add_test(NAME test-redis-mixed
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/with-release" "${CMAKE_CURRENT_BINARY_DIR}/release"
        $<TARGET_FILE:test-redis-mixed> --jobs=1)
set_tests_properties(test-redis-mixed PROPERTIES LABELS once TIMEOUT 300 SKIP_RETURN_CODE 77)

# One row keeps the drill working. Its peak is a matter of speed, and is left to a quiet machine.
# The random upsets get a short round on each kind of server.
if(TARGET oneflight-fleet-member AND Python3_FOUND)
    add_test(NAME test-redis-drill
        COMMAND Python3::Interpreter -B "${PROJECT_SOURCE_DIR}/tools/fleet-bench/drill.py"
            --member $<TARGET_FILE:oneflight-fleet-member> --any-peak cut)
    add_test(NAME test-redis-upsets
        COMMAND Python3::Interpreter -B "${PROJECT_SOURCE_DIR}/tools/fleet-bench/upsets.py"
            --member $<TARGET_FILE:oneflight-fleet-member> --seconds 16)
    set_tests_properties(test-redis-drill test-redis-upsets PROPERTIES
        ENVIRONMENT "REDIS_SERVER=${ONEFLIGHT_REDIS_SERVER}" LABELS once TIMEOUT 120)
endif()
