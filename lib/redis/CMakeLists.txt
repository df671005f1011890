oneflight_need(ok "liboneflight-redis" hiredis liburiparser openssl)
if(NOT ok)
    return()
endif()

# The library has a copy of its own of the core's threads and locks, which know nothing of caches.
set(sys callout.c fork.c heap.c os.c pool.c)
list(TRANSFORM sys PREPEND ../sys/)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
oneflight_install_library(redis
    DESCRIPTION "One oneflight load for a whole fleet of processes, through Redis or Valkey"
    SOURCES ${sources} ${sys}
    REQUIRES hiredis liburiparser openssl)

# protocol.c includes the script as a list of bytes, and calls it by its digest.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS protocol/script.lua)
file(READ protocol/script.lua script HEX)
file(SHA1 "${CMAKE_CURRENT_SOURCE_DIR}/protocol/script.lua" sha1)
string(REGEX REPLACE "(..)" "0x\\1," script "${script}")
file(GENERATE OUTPUT script.inc CONTENT "${script}\n")
set_property(SOURCE protocol/protocol.c APPEND PROPERTY
    COMPILE_DEFINITIONS "OFR_SCRIPT_SHA1=\"${sha1}\"")
target_include_directories(oneflight_redis_objects PRIVATE .. "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(oneflight_redis_objects SYSTEM PRIVATE "${ONEFLIGHT_CK_INCLUDE_DIR}")
