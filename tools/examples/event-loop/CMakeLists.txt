oneflight_need(found "the event-loop server" libuv libmicrohttpd libpq jansson popt liburiparser
    libcrypto)
if(NOT found)
    return()
endif()

set(common ../http-server/common)
add_executable(oneflight-event-loop main.c loader.c
    ${common}/head.c ${common}/http.c ${common}/protocol.c ${common}/recording.c
    ${common}/restart.c ${common}/revalidation.c ${common}/settings.c)
oneflight_strict(oneflight-event-loop)
target_include_directories(oneflight-event-loop PRIVATE ../http-server)
target_link_libraries(oneflight-event-loop PRIVATE oneflight::oneflight PkgConfig::libuv
    PkgConfig::libmicrohttpd PkgConfig::libpq PkgConfig::jansson PkgConfig::popt
    PkgConfig::liburiparser PkgConfig::libcrypto)
