file(GLOB sources CONFIGURE_DEPENDS sys/*.c store/*.c origin/*.c flight/*.c cache/*.c snapshot/*.c
    record/*.c)
set(ONEFLIGHT_CORE_SOURCES ${sources} PARENT_SCOPE)

# What it takes to compile and link the core's sources.
add_library(oneflight_private INTERFACE)
target_include_directories(oneflight_private INTERFACE . "${PROJECT_SOURCE_DIR}/include")
target_include_directories(oneflight_private SYSTEM INTERFACE
    "${ONEFLIGHT_CK_INCLUDE_DIR}" "${ONEFLIGHT_XXHASH_INCLUDE_DIR}")
target_compile_options(oneflight_private INTERFACE -fexceptions)
target_link_libraries(oneflight_private INTERFACE "${ONEFLIGHT_CK_LIBRARY}" Threads::Threads)

oneflight_add_libraries(oneflight oneflight static ${sources})
target_link_libraries(oneflight_objects PRIVATE oneflight_private)

# An optimised build compiles the files that a miss passes through as one unit, so that the compiler
# can inline across them (OF_HOT in sys/compiler.h). Their static names must therefore all differ.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    set(miss sys/os.c store/change.c store/entry.c store/ghost.c store/lifetime.c store/limits.c
        store/policy.c store/reclaim.c store/store.c store/table.c origin/line.c origin/origin.c
        flight/commit.c flight/finish.c flight/flight.c flight/lead.c flight/meter.c flight/run.c
        flight/wait.c cache/decide.c cache/drive.c cache/get.c cache/load.c)
    set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    set_source_files_properties(${miss} PROPERTIES SKIP_UNITY_BUILD_INCLUSION OFF)
    set_target_properties(oneflight_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_definitions(oneflight_objects PRIVATE OF_ONE_UNIT)
    # Pairs of counters cost more to move through vector registers than to update one by one.
    target_compile_options(oneflight_objects PRIVATE -fno-tree-slp-vectorize)
endif()
target_link_libraries(oneflight PRIVATE "${ONEFLIGHT_CK_LIBRARY}")
target_link_libraries(oneflight_static PRIVATE "$<BUILD_INTERFACE:${ONEFLIGHT_CK_LIBRARY}>")
oneflight_install(oneflight oneflight "${PROJECT_DESCRIPTION}" ck)
oneflight_install_package()

# The core with its internal headers and symbols, for white-box tests.
add_library(oneflight_internal STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:oneflight_objects>)
target_link_libraries(oneflight_internal PUBLIC oneflight_private)

oneflight_add_subdirectories()
