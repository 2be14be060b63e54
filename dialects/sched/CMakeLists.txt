zerocc_dialect(Sched sched Access.cpp Call.cpp SchedDialect.cpp)
target_link_libraries(ZeroccSched PUBLIC ZeroccZero)
add_dependencies(ZeroccSchedIncGen ZeroccZeroIncGen)
