// Hands a library in memory to the system's loader, through a file that has no name on any disk.

#include "runtime/cpu/GeneratedKernels.h"

#include "runtime/base/Error.h"

#include <cstring>
#include <dlfcn.h>
#include <fstream>
#include <sys/mman.h>

namespace zerocc::runtime::cpu {

const GeneratedKernel *loadKernels(std::string_view library) {
  // It is never closed, since the loader takes a path that it has seen for the same library.
  int descriptor = memfd_create("zerocc-kernels", MFD_CLOEXEC);
  std::string path = fmt::format("/proc/self/fd/{}", descriptor);
  if (descriptor < 0 || !(std::ofstream(path, std::ios::binary) << library << std::flush))
    fail("cannot load the generated kernels: {}; check `ulimit -n` and `ulimit -f`",
         std::strerror(errno));

  void *handle = dlopen(path.c_str(), RTLD_NOW);
  void *table = handle ? dlsym(handle, "zerocc_kernels") : nullptr;
  if (!table)
    fail("cannot load the generated kernels: {}; compile the binary again", dlerror());
  return static_cast<const GeneratedKernel *>(table);
}

} // namespace zerocc::runtime::cpu
