set(pages dialects/graph/graph.md dialects/zero/zero.md dialects/sched/sched.md passes/passes.md
          passes/codegen/codegen-passes.md)
list(TRANSFORM pages PREPEND ${PROJECT_BINARY_DIR}/)
list(JOIN pages $<SEMICOLON> pages)
set(arguments -DPAGES=${pages} -DDESTINATION=${CMAKE_CURRENT_SOURCE_DIR}
              -P ${PROJECT_SOURCE_DIR}/tools/cmake/Reference.cmake)

set(config ${CMAKE_CURRENT_SOURCE_DIR}/config.md)
set(operators ${CMAKE_CURRENT_SOURCE_DIR}/operators.md)
set(options ${CMAKE_CURRENT_SOURCE_DIR}/options.md)
set(flags_page ${PROJECT_SOURCE_DIR}/tools/flags_page.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
               ${CMAKE_CURRENT_SOURCE_DIR}/flags.md)
add_custom_target(reference COMMAND ${CMAKE_COMMAND} ${arguments}
                  COMMAND zerocc-migration-page ${config}
                  COMMAND zerocc-operator-page ${operators}
                  COMMAND zerocc-option-page ${options}
                  COMMAND ${flags_page} VERBATIM)
add_dependencies(reference ZeroccGraphIncGen ZeroccZeroIncGen ZeroccSchedIncGen ZeroccPassesIncGen
                 ZeroccCodegenIncGen zerocc zerocc-dump)

add_test(NAME ReferenceIsCurrent COMMAND ${CMAKE_COMMAND} -DCHECK=ON ${arguments})
add_test(NAME MigrationPageIsCurrent COMMAND zerocc-migration-page --check ${config})
add_test(NAME OperatorPageIsCurrent COMMAND zerocc-operator-page --check ${operators})
add_test(NAME OptionPageIsCurrent COMMAND zerocc-option-page --check ${options})
add_test(NAME FlagsPageIsCurrent COMMAND ${flags_page} --check)
