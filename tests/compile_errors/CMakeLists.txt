# Each file misuses the library once. Its "// error:" line gives words that the compiler's first error must hold.
# A "// names:" line gives a type that the error, or the note after it, must name.
set(include_directories "$<TARGET_PROPERTY:isopool,INCLUDE_DIRECTORIES>")
foreach(misuse actor_by_value broadcast_of_array broadcast_of_rows broadcast_taken_by_value
               capturing_lambda continuation_of_future exception_inherits_serialize inherited_serialize
               fold_by_value fold_returns_sum for_each_over_proxies for_each_with_conversion narrowing_sum
               function_as_argument function_pointer_as_argument host_function_with_reference run_with_conversion
               member_pointer missing_boost_header missing_serialize non_const_reference raw_pointer
               returned_view scalar_in_map sliced_by_cref struct_with_base struct_with_pointer
               struct_with_reference stream_without_emitter wrong_arguments)
  add_test(NAME CompileErrors.${misuse}
           COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} "-DINCLUDES=${include_directories}"
                   -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/${misuse}.cpp
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/check_first_error.cmake)
  set_tests_properties(CompileErrors.${misuse} PROPERTIES TIMEOUT 120 LABELS compile_errors)
endforeach()
