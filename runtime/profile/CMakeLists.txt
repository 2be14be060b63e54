# What a training binary needs for --profile.
add_library(ZeroccProfile STATIC Comparison.cpp Describe.cpp Timeline.cpp Trace.cpp Wording.cpp)
target_link_libraries(ZeroccProfile PUBLIC ZeroccFormats)
