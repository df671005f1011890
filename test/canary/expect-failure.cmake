# Passes only if the test CANARY of the executable PROGRAM both fails and prints REPORT.
execute_process(COMMAND "${PROGRAM}" --jobs=1 "--filter=canary/${CANARY}"
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
if(status EQUAL 0)
    message(FATAL_ERROR "The deliberate fault did not fail the run:\n${output}")
elseif(NOT output MATCHES "${REPORT}")
    message(FATAL_ERROR "The run failed, but did not report \"${REPORT}\":\n${output}")
endif()
