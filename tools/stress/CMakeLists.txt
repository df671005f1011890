add_executable(oneflight-stress audit.c budget.c environment.c gets.c loaders.c main.c operations.c
    origin.c outcome.c plan.c random.c records.c round.c verdict.c visits.c writes.c)
oneflight_strict(oneflight-stress)
target_link_libraries(oneflight-stress PRIVATE oneflight::testing)

add_test(NAME stress-few-threads COMMAND oneflight-stress --threads 4 --seconds 1)
add_test(NAME stress-many-threads COMMAND oneflight-stress --threads 48 --seconds 1)
add_test(NAME stress-many-keys COMMAND oneflight-stress --threads 8 --keys 6000 --seconds 1)
add_test(NAME stress-1000-threads COMMAND oneflight-stress --threads 1000 --ops 6000)
set_tests_properties(stress-few-threads stress-many-threads stress-many-keys stress-1000-threads
    PROPERTIES TIMEOUT 300)
set_tests_properties(stress-1000-threads PROPERTIES LABELS slow) # TSan starts threads slowly

function(expect_stress_refusal name message)
    add_test(NAME stress-refuses-${name} COMMAND oneflight-stress ${ARGN})
    set_tests_properties(stress-refuses-${name} PROPERTIES
        PASS_REGULAR_EXPRESSION "${message}" FAIL_REGULAR_EXPRESSION passed LABELS once)
endfunction()
expect_stress_refusal(threads "--threads takes a whole number from 1 to 1000" --threads 1001)
expect_stress_refusal(seed "--seed takes a whole number" --seed -1)
expect_stress_refusal(seconds "--seconds takes a positive number, not 'nan'" --seconds nan)
expect_stress_refusal(argument "unexpected argument '8'" 8)
