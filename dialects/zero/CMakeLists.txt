zerocc_dialect(Zero zero Verifiers.cpp Types.cpp ZeroDialect.cpp)
target_link_libraries(ZeroccZero PUBLIC ZeroccGraph)
add_dependencies(ZeroccZeroIncGen ZeroccGraphIncGen)
