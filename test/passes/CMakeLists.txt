add_library(ZeroccSyntheticProblems STATIC Synthetic.cpp)
target_link_libraries(ZeroccSyntheticProblems PUBLIC ZeroccPasses)
zerocc_use_mlir(ZeroccSyntheticProblems)

zerocc_unit_test(zerocc-planner-tests
  SOURCES BucketCostsTest.cpp BucketsTest.cpp CostModelTest.cpp PlacementTest.cpp ScheduleTest.cpp
          SearchTest.cpp
  LIBRARIES ZeroccSyntheticProblems)
zerocc_use_mlir(zerocc-planner-tests)

add_executable(zerocc-exhaustive-search ${PROJECT_SOURCE_DIR}/tools/bench/ExhaustiveSearch.cpp)
target_link_libraries(zerocc-exhaustive-search PUBLIC ZeroccSyntheticProblems)
zerocc_use_mlir(zerocc-exhaustive-search)
