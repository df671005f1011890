add_executable(oneflight-eviction-bench main.c peers.c workload.c)
oneflight_strict(oneflight-eviction-bench)
target_include_directories(oneflight-eviction-bench SYSTEM PRIVATE "${ONEFLIGHT_XXHASH_INCLUDE_DIR}")
target_link_libraries(oneflight-eviction-bench PRIVATE oneflight-replay-core)

add_executable(oneflight-recording-bench recording.c)
oneflight_strict(oneflight-recording-bench)
target_link_libraries(oneflight-recording-bench PRIVATE oneflight-replay-recording)
