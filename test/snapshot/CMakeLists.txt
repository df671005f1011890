set(source "${PROJECT_SOURCE_DIR}/lib/snapshot")
set(sample_1 "${CMAKE_CURRENT_SOURCE_DIR}/version-1.snapshot")
set(sample_2 "${CMAKE_CURRENT_SOURCE_DIR}/version-2.snapshot")

add_library(snapshot_support OBJECT bytes.c scratch.c)
oneflight_strict(snapshot_support)
target_link_libraries(snapshot_support PRIVATE oneflight_private PUBLIC test_rig)
target_compile_definitions(snapshot_support PUBLIC _FILE_OFFSET_BITS=64
    INTERFACE SAMPLE_1="${sample_1}" SAMPLE_2="${sample_2}")

# This suite tests the reader and the writer without a cache.
oneflight_add_suite(snapshot_format SOURCES format.c LIBRARIES snapshot_support oneflight_internal)

# This copy of file.c, whose system calls can fail, takes the place of the one in the archive.
add_library(snapshot_diverted OBJECT "${source}/file.c")
oneflight_strict(snapshot_diverted)
target_link_libraries(snapshot_diverted PRIVATE oneflight_private)
target_compile_definitions(snapshot_diverted PRIVATE DIVERT_SYSTEM_CALLS _FILE_OFFSET_BITS=64)
target_compile_options(snapshot_diverted PRIVATE -Wno-unused-value
    "SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/seam.h\"")
oneflight_add_suite(snapshot_faults SOURCES faults.c LABELS slow
    LIBRARIES snapshot_support snapshot_diverted oneflight_internal)

oneflight_add_suite(snapshot_cache SOURCES errors.c races.c restart.c two_caches.c values.c
    LIBRARIES snapshot_support oneflight::testing)

if(CMAKE_C_COMPILER_ID STREQUAL Clang AND ONEFLIGHT_SANITIZE MATCHES address)
    # These copies, which report their coverage, take the place of those in the archive.
    file(GLOB fuzzed CONFIGURE_DEPENDS "${source}/*.c")
    add_executable(snapshot_fuzz fuzz.c bytes.c ${fuzzed})
    oneflight_strict(snapshot_fuzz)
    set_source_files_properties(bytes.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer)
    target_compile_options(snapshot_fuzz PRIVATE -fsanitize=fuzzer)
    target_link_options(snapshot_fuzz PRIVATE -fsanitize=fuzzer)
    target_link_libraries(snapshot_fuzz PRIVATE oneflight_internal)
    add_test(NAME snapshot_fuzz COMMAND snapshot_fuzz "-seed_inputs=${sample_1},${sample_2}"
        -seed=1 -runs=10000 -max_len=1024 -malloc_limit_mb=2 -verbosity=0)
endif()
