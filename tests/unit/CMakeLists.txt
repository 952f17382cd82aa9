tierce_add_tests()
