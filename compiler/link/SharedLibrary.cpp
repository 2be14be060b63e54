// Runs lld within this process, so that the machine needs no linker.

#include "compiler/link/SharedLibrary.h"

#include "passes/codegen/Tool.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"

#include "lld/Common/Driver.h"

LLD_HAS_DRIVER(elf)

namespace zerocc {

std::string linkSharedLibrary(std::string_view object) {
  codegen::ScratchFolder scratch;
  std::string input = scratch / "kernels.o", output = scratch / "kernels.so";
  writeFile(input, object);

  std::string printed;
  llvm::raw_string_ostream stream(printed);
  lld::Result result = lld::lldMain({"ld.lld", "-shared", "--threads=1", "--no-mmap-output-file",
                                     input.c_str(), "-o", output.c_str()},
                                    stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0)
    fail("cannot link the generated kernels:\n{}", printed);
  return std::string(MappedFile(output).bytes());
}

} // namespace zerocc
