oneflight_add_suite(test-faults SOURCES inject.c more_sweeps.c origin_sweeps.c sweeps.c trial.c
    LIBRARIES test_rig oneflight_internal)
# The core is linked in statically, so these divert its own calls and no other library's.
target_link_options(test-faults PRIVATE
    "LINKER:--wrap=malloc,--wrap=aligned_alloc,--wrap=pthread_create,--wrap=eventfd")
