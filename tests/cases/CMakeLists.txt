tierce_add_tests(tierce-lab)
