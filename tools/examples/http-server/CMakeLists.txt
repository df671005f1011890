oneflight_need(found "the threaded HTTP server" libmicrohttpd libpq sqlite3 jansson popt
    liburiparser libcrypto)
if(NOT found)
    return()
endif()

add_library(example_rows STATIC routes.c rows.c database.c postgres.c sqlite.c
    common/head.c common/http.c common/protocol.c common/recording.c common/restart.c
    common/revalidation.c common/settings.c)
oneflight_strict(example_rows)
target_link_libraries(example_rows PUBLIC oneflight::oneflight PkgConfig::libmicrohttpd
    PkgConfig::libpq PkgConfig::sqlite3 PkgConfig::jansson PkgConfig::popt
    PkgConfig::liburiparser PkgConfig::libcrypto)
if(TARGET oneflight::redis)
    target_compile_definitions(example_rows PRIVATE WITH_REDIS)
    target_link_libraries(example_rows PUBLIC oneflight::redis)
endif()

add_executable(oneflight-http-server main.c)
add_executable(oneflight-cold-keys cold_keys.c)
foreach(program oneflight-http-server oneflight-cold-keys)
    oneflight_strict(${program})
    target_link_libraries(${program} PRIVATE example_rows)
endforeach()
