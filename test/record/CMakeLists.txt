oneflight_add_subject()
