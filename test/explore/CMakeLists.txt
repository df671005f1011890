# The explorer runs on one real thread, where ThreadSanitizer has nothing to see.
if(ONEFLIGHT_SANITIZE MATCHES thread)
    return()
endif()

# The real library without sys/os.c, whose functions it takes from the explorer. It is a shared
# object with one writable segment, for image.c.
set(sources ${ONEFLIGHT_CORE_SOURCES})
list(FILTER sources EXCLUDE REGEX "/sys/os\\.c$")
add_library(explored SHARED EXCLUDE_FROM_ALL ${sources})
oneflight_strict(explored)
target_link_libraries(explored PUBLIC oneflight_private)
target_compile_definitions(explored PUBLIC OF_EXPLORE OF_SLOT_BITS=2 OF_STRIPES=2 OF_PINS=2
    OF_SCAN_ENTRIES=4 OF_TAG_HISTORY_SETS=1 OF_TAG_HISTORY_WAYS=2
    PRIVATE EXPLORE_LIBRARY)
target_compile_options(explored PRIVATE -fno-semantic-interposition
    "SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/seam.h\"")
target_link_options(explored PRIVATE LINKER:-z,now LINKER:-z,norelro)

add_executable(explore EXCLUDE_FROM_ALL fail.c fiber.c generate.c hash_set.c history.c image.c
    main.c os.c play.c program.c scenarios.c scheduler.c search.c store_buffer.c
    client/calls.c client/client.c client/loader.c client/notes.c client/permits.c
    client/values.c
    model/budget.c model/entries.c model/events.c model/gets.c model/loads.c model/moves.c
    model/oracle.c model/queue.c model/writes.c)
target_include_directories(explore PRIVATE .)
oneflight_strict(explore)
# Most of the time goes into these, which hand the library no memory.
set_source_files_properties(fiber.c hash_set.c image.c scheduler.c search.c store_buffer.c
    model/moves.c model/oracle.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all;-fcf-protection=none")
set_target_properties(explore PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(explore PRIVATE explored)
