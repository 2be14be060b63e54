// Finds and loads NVRTC's library of builtins.

#include "kernels/cuda/Nvrtc.h"

#include "kernels/Error.h"

#include <nvrtc.h>

#include <dlfcn.h>
#include <filesystem>

namespace zerocc::kernels::cuda {

void loadNvrtcBuiltins() {
  int major = 0, minor = 0;
  Dl_info nvrtc = {};
  if (nvrtcVersion(&major, &minor) != NVRTC_SUCCESS ||
      !dladdr(reinterpret_cast<void *>(&nvrtcVersion), &nvrtc))
    fail("NVRTC cannot say where it is; install the CUDA toolkit again");

  std::filesystem::path builtins = std::filesystem::canonical(nvrtc.dli_fname);
  builtins.replace_filename(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  // If they lie elsewhere, NVRTC's own search may still find them. They stay loaded for good.
  dlopen(builtins.c_str(), RTLD_LAZY);
}

} // namespace zerocc::kernels::cuda
