# libcsv has no pkg-config file.
find_path(ONEFLIGHT_CSV_INCLUDE_DIR csv.h)
find_library(ONEFLIGHT_CSV_LIBRARY csv)
if(NOT ONEFLIGHT_CSV_INCLUDE_DIR OR NOT ONEFLIGHT_CSV_LIBRARY)
    oneflight_skip(oneflight-replay libcsv)
    return()
endif()

# Reading and replaying a log, which the eviction benchmark does too. The programs have the core
# linked in, because a replay of a recording sets the state of its eviction policy.
add_library(oneflight-replay-core STATIC
    access.c cache.c date.c log.c quantity.c replay.c rows.c table.c timeline.c trace.c)
oneflight_strict(oneflight-replay-core)
target_include_directories(oneflight-replay-core PUBLIC .)
target_include_directories(oneflight-replay-core SYSTEM PUBLIC "${ONEFLIGHT_CSV_INCLUDE_DIR}")
target_link_libraries(oneflight-replay-core PUBLIC oneflight_internal m
    PRIVATE "${ONEFLIGHT_CSV_LIBRARY}")

# Reading and replaying a recording.
add_library(oneflight-replay-recording STATIC
    recording/decoder.c recording/history.c recording/recording.c recording/rerun.c)
oneflight_strict(oneflight-replay-recording)
target_link_libraries(oneflight-replay-recording PUBLIC oneflight-replay-core)

add_executable(oneflight-replay main.c report.c settings.c units.c recording/inquiry.c
    findings/curve.c findings/findings.c findings/key_text.c findings/page.c findings/print.c)
oneflight_strict(oneflight-replay)
target_link_libraries(oneflight-replay PRIVATE oneflight-replay-recording "${ONEFLIGHT_CSV_LIBRARY}")

add_subdirectory(bench)
