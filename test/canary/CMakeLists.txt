oneflight_add_criterion_executable(canary canary.c "")

function(expect_failure canary report)
    add_test(NAME canary-${canary} COMMAND "${CMAKE_COMMAND}" -DPROGRAM=$<TARGET_FILE:canary>
        -DCANARY=${canary} "-DREPORT=${report}"
        -P "${CMAKE_CURRENT_SOURCE_DIR}/expect-failure.cmake")
endfunction()

add_test(NAME canary-sound COMMAND canary --jobs=1 --filter=canary/sound)
expect_failure(assertion "a deliberate failure")
expect_failure(no_such_test "no test ran")
if(ONEFLIGHT_SANITIZE MATCHES "thread")
    expect_failure(race "ThreadSanitizer: data race")
endif()
if(ONEFLIGHT_SANITIZE MATCHES "address")
    expect_failure(leak "LeakSanitizer: detected memory leaks")
    expect_failure(use_after_free "AddressSanitizer: heap-use-after-free")
endif()
if(ONEFLIGHT_SANITIZE MATCHES "undefined")
    expect_failure(overflow "signed integer overflow")
endif()
