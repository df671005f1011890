# libcsv has no pkg-config file.
find_path(ONEFLIGHT_CSV_INCLUDE_DIR csv.h)
find_library(ONEFLIGHT_CSV_LIBRARY csv)
if(NOT ONEFLIGHT_CSV_INCLUDE_DIR OR NOT ONEFLIGHT_CSV_LIBRARY)
    oneflight_skip(oneflight-replay libcsv)
    return()
endif()

# Reading and replaying a log, which the eviction benchmark does too.
add_library(oneflight-replay-core STATIC
    access.c cache.c log.c quantity.c replay.c rows.c table.c trace.c)
oneflight_strict(oneflight-replay-core)
target_include_directories(oneflight-replay-core INTERFACE .)
target_include_directories(oneflight-replay-core SYSTEM PRIVATE "${ONEFLIGHT_CSV_INCLUDE_DIR}")
target_link_libraries(oneflight-replay-core PUBLIC oneflight::oneflight m
    PRIVATE "${ONEFLIGHT_CSV_LIBRARY}")

add_executable(oneflight-replay main.c report.c settings.c)
oneflight_strict(oneflight-replay)
target_link_libraries(oneflight-replay PRIVATE oneflight-replay-core)

add_subdirectory(bench)
