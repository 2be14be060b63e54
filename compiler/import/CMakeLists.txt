add_subdirectory(torch)

add_library(ZeroccImport STATIC AdaptedStacks.cpp Decoder.cpp Freeze.cpp Gemma.cpp Gpt2.cpp
            ImportArchive.cpp ImportConfig.cpp ImportMlir.cpp Llama.cpp Lora.cpp Mixtures.cpp Model.cpp
            ModelBuilder.cpp Objectives.cpp Olmo2.cpp Phi.cpp Phi3.cpp Quantized.cpp Rope.cpp
            RotaryAttention.cpp SavedModules.cpp SparseLayers.cpp)
target_link_libraries(ZeroccImport PUBLIC ZeroccConfig ZeroccGraph ZeroccTorch)
zerocc_use_mlir(ZeroccImport)
