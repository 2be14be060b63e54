set(pages dialects/graph/graph.md dialects/zero/zero.md dialects/sched/sched.md passes/passes.md
          passes/codegen/codegen-passes.md)
list(TRANSFORM pages PREPEND ${PROJECT_BINARY_DIR}/)
list(JOIN pages $<SEMICOLON> pages)
set(arguments -DPAGES=${pages} -DDESTINATION=${CMAKE_CURRENT_SOURCE_DIR}
              -P ${PROJECT_SOURCE_DIR}/tools/cmake/Reference.cmake)

set(migrating ${PROJECT_SOURCE_DIR}/docs/migrating.md)
set(operators ${CMAKE_CURRENT_SOURCE_DIR}/operators.md)
add_custom_target(reference COMMAND ${CMAKE_COMMAND} ${arguments}
                  COMMAND zerocc-migration-page ${migrating}
                  COMMAND zerocc-operator-page ${operators} VERBATIM)
add_dependencies(reference ZeroccGraphIncGen ZeroccZeroIncGen ZeroccSchedIncGen ZeroccPassesIncGen
                 ZeroccCodegenIncGen)

add_test(NAME ReferenceIsCurrent COMMAND ${CMAKE_COMMAND} -DCHECK=ON ${arguments})
add_test(NAME MigrationPageIsCurrent COMMAND zerocc-migration-page --check ${migrating})
add_test(NAME OperatorPageIsCurrent COMMAND zerocc-operator-page --check ${operators})
