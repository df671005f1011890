oneflight_need(ok "liboneflight-redis" hiredis liburiparser)
if(NOT ok)
    return()
endif()

oneflight_install_library(redis
    DESCRIPTION "One oneflight load for a whole fleet of processes, through Redis or Valkey"
    SOURCES address.c ask.c courier.c dial.c fork.c hold.c invalidate.c job.c link.c pump.c
        record.c script.c tier.c
    REQUIRES hiredis liburiparser)

# script.c includes the script as a list of bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS script.lua)
file(READ script.lua script HEX)
string(REGEX REPLACE "(..)" "0x\\1," script "${script}")
file(GENERATE OUTPUT script.inc CONTENT "${script}\n")
target_include_directories(oneflight_redis_objects PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(oneflight_redis_objects SYSTEM PRIVATE "${ONEFLIGHT_XXHASH_INCLUDE_DIR}")
