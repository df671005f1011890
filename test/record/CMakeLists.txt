oneflight_add_subject()
# A test holds up the writes of the recorder, or makes them fail.
target_link_options(test-record-internal PRIVATE LINKER:--wrap=write)
