if(TARGET tierce-server)
  tierce_add_tests(tierce-server)
endif()
