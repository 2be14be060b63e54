add_subdirectory(torch)

add_library(ZeroccImport STATIC Freeze.cpp Gpt2.cpp ImportArchive.cpp ImportConfig.cpp ImportMlir.cpp
            Llama.cpp Lora.cpp Model.cpp ModelBuilder.cpp Phi.cpp RotaryAttention.cpp SavedModules.cpp)
target_link_libraries(ZeroccImport PUBLIC ZeroccConfig ZeroccGraph ZeroccTorch)
zerocc_use_mlir(ZeroccImport)
