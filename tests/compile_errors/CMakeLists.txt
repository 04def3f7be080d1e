# Each file misuses the library once. Its "// error:" line gives words that the compiler's first error must hold.
set(include_directories "$<TARGET_PROPERTY:isopool,INCLUDE_DIRECTORIES>")
foreach(misuse capturing_lambda continuation_of_future missing_serialize non_const_reference raw_pointer
               returned_view wrong_arguments)
  add_test(NAME CompileErrors.${misuse}
           COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} "-DINCLUDES=${include_directories}"
                   -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/${misuse}.cpp
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/check_first_error.cmake)
  set_tests_properties(CompileErrors.${misuse} PROPERTIES TIMEOUT 120 LABELS compile_errors)
endforeach()
