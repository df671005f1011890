option(ONEFLIGHT_BENCH_PEERS "Build the contenders that are C++ into the benchmark" OFF)

add_executable(oneflight-bench
    counts.c footprint.c hand_over.c main.c mutex_lru.c oneflight.c resident.c sets.c stalls.c
    throughput.c ttl_lru.c visits.c wake.c workload.c)
oneflight_strict(oneflight-bench)
target_include_directories(oneflight-bench SYSTEM PRIVATE "${ONEFLIGHT_XXHASH_INCLUDE_DIR}")
target_link_libraries(oneflight-bench PRIVATE oneflight::oneflight m)
# The same program runs on the last release's library, which lacks the newer functions and is
# chosen with LD_LIBRARY_PATH.
target_link_options(oneflight-bench PRIVATE LINKER:-z,lazy,--enable-new-dtags)

if(ONEFLIGHT_BENCH_PEERS)
    oneflight_need(ok "the benchmark's peers" rocksdb tbb)
    if(ok)
        target_sources(oneflight-bench PRIVATE cpp.cc rocksdb.cc tbb.cc)
        target_compile_definitions(oneflight-bench PRIVATE BENCH_PEERS)
        target_link_libraries(oneflight-bench PRIVATE PkgConfig::rocksdb PkgConfig::tbb)
    endif()
endif()

if(NOT tests_wanted OR NOT Python3_FOUND)
    return()
endif()
add_test(NAME benchmark COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_bench.py")
set_tests_properties(benchmark PROPERTIES LABELS once TIMEOUT 300
    ENVIRONMENT "BENCH=$<TARGET_FILE:oneflight-bench>")
