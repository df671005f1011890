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

# The gauge of shared cache lines stands in for ThreadSanitizer, which only 64-bit targets have.
if(NOT ONEFLIGHT_SANITIZE AND CMAKE_SIZEOF_VOID_P EQUAL 8)
    add_library(oneflight_gauged OBJECT EXCLUDE_FROM_ALL ${ONEFLIGHT_CORE_SOURCES})
    target_link_libraries(oneflight_gauged PUBLIC oneflight_private)
    target_compile_definitions(oneflight_gauged PRIVATE _GNU_SOURCE NDEBUG OF_COUNT_SHARING)
    target_compile_options(oneflight_gauged PRIVATE -O0 -g1 -w -fsanitize=thread)
    add_executable(oneflight-sharing EXCLUDE_FROM_ALL sharing/lines.c sharing/main.c)
    oneflight_strict(oneflight-sharing)
    target_compile_options(oneflight-sharing PRIVATE -O2)
    target_link_libraries(oneflight-sharing PRIVATE oneflight_gauged m)
    target_link_options(oneflight-sharing PRIVATE -no-pie
        LINKER:--wrap=pthread_mutex_trylock,--wrap=getentropy,--wrap=clock_gettime,--wrap=syscall)
endif()

if(ONEFLIGHT_BENCH_PEERS)
    oneflight_need(ok "the benchmark's peers" tbb)
    if(ok)
        target_sources(oneflight-bench PRIVATE cpp.cc tbb.cc)
        target_compile_definitions(oneflight-bench PRIVATE BENCH_PEERS)
        target_link_libraries(oneflight-bench PRIVATE PkgConfig::tbb)
    endif()
    oneflight_need(ok "the benchmark's caches from RocksDB" rocksdb)
    if(ok)
        set_target_properties(oneflight-bench PROPERTIES CXX_STANDARD 20) # for RocksDB's headers
        target_sources(oneflight-bench PRIVATE rocksdb.cc)
        target_compile_definitions(oneflight-bench PRIVATE BENCH_ROCKSDB)
        target_link_libraries(oneflight-bench PRIVATE PkgConfig::rocksdb)
        # One from conda-forge needs the newer C++ library that lies beside it.
        target_link_directories(oneflight-bench PRIVATE ${rocksdb_LIBRARY_DIRS})
    endif()
endif()

if(NOT tests_wanted OR NOT Python3_FOUND)
    return()
endif()
add_test(NAME benchmark COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_bench.py")
set_tests_properties(benchmark PROPERTIES LABELS once TIMEOUT 300
    ENVIRONMENT "BENCH=$<TARGET_FILE:oneflight-bench>")
if(TARGET oneflight-sharing)
    set_target_properties(oneflight-sharing PROPERTIES EXCLUDE_FROM_ALL OFF)
    add_test(NAME sharing
        COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_sharing.py")
    set_tests_properties(sharing PROPERTIES LABELS once TIMEOUT 300
        ENVIRONMENT "SHARING=$<TARGET_FILE:oneflight-sharing>")
endif()
