#include "compiler/link/Link.h"
#include "compiler/link/Runner.h"
#include "passes/codegen/Tool.h"
#include "runtime/base/Error.h"
#include "runtime/formats/Binary.h"
#include "runtime/formats/Plan.h"
#include "test/codegen/KernelSet.h"

#include "llvm/Object/ObjectFile.h"

#include <gmock/gmock.h>

namespace zerocc::codegen {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

class Link : public testing::Test {
protected:
  Link() {
    set.add("twice", [](KernelBuilder &b) { return Outputs{b.mul(b.floats({3, 64}), 2.0)}; });
    plan.kernels.push_back(std::make_unique<plan::KernelT>());
    plan.kernels[0]->name = "twice";
  }

  /// The plan in the section of the binary.
  std::unique_ptr<plan::PlanT> embeddedPlan() const {
    auto binary = llvm::cantFail(llvm::object::ObjectFile::createObjectFile(output.string()));
    for (const llvm::object::SectionRef &section : binary.getBinary()->sections())
      if (llvm::cantFail(section.getName()) == ZEROCC_PLAN_SECTION)
        return plan::UnPackPlan(llvm::cantFail(section.getContents()).data());
    fail("the binary has no plan");
  }

  std::string sharedLibraries() const { return runTool({"/usr/bin/ldd", output}); }

  KernelSet set;
  plan::PlanT plan;
  ScratchFolder folder;
  std::filesystem::path output = folder / "-a $binary; 'x'";
};

TEST_F(Link, WritesACpuBinaryThatHoldsItsPlan) {
  writeExecutable(set.module(), plan, {}, output);
  auto embedded = embeddedPlan();
  EXPECT_EQ(embedded->kernels.at(0)->work_items, 3);
  EXPECT_THAT(processorIdentity(""), testing::StartsWith(embedded->cpu + ":"));
  EXPECT_THAT(runTool({output, "--help"}), HasSubstr("learning_rate"));
  EXPECT_THAT(sharedLibraries(), AllOf(HasSubstr("libdnnl"), Not(HasSubstr("LLVM")),
                                       Not(HasSubstr("MLIR")), Not(HasSubstr("libfmt"))));
}

TEST_F(Link, KeepsItsSectionsWhenStripped) {
  writeExecutable(set.module(), plan, {}, output);
  auto kernels = [&] {
    return std::string(plan::readSection(MappedFile(output).bytes(), ZEROCC_KERNEL_SECTION, ""));
  };
  std::string before = kernels();

  runTool({"/usr/bin/strip", output});
  EXPECT_THAT(before, testing::StartsWith("\177ELF"));
  EXPECT_EQ(kernels(), before);
  EXPECT_EQ(embeddedPlan()->kernels.at(0)->name, "twice");
}

TEST_F(Link, RefusesLibraryFoldersThatTheLoaderWouldMisread) {
  auto name = [](const std::string &path) { Runner(plan::Target::Cpu).setLibraryFolders({path}); };
  EXPECT_THAT([&] { name("/a:b"); }, ThrowsMessage<Error>(HasSubstr("with a ':'")));
  EXPECT_THAT([&] { name(std::string(5000, 'a')); }, ThrowsMessage<Error>(HasSubstr("shorter")));
}

#ifdef ZEROCC_CUDA
TEST_F(Link, WritesACudaBinaryWithNcclAndNoOneDnn) {
  plan.target = plan::Target::Cuda;
  writeExecutable(set.module(), plan, {}, output);
  auto embedded = embeddedPlan();
  EXPECT_EQ(embedded->kernels.at(0)->blocks, 1U);
  EXPECT_EQ(embedded->kernels.at(0)->threads, 128U);
  EXPECT_EQ(embedded->cubins.at(0)->architecture, 80U);
  EXPECT_EQ(embedded->cubins.at(1)->architecture, 90U);
  EXPECT_THAT(runTool({output, "--help"}), HasSubstr("learning_rate"));
  EXPECT_THAT(sharedLibraries(), AllOf(HasSubstr("libnccl"), Not(HasSubstr("libdnnl"))));
}
#else
TEST_F(Link, SaysThatCudaWasNotBuilt) {
  plan.target = plan::Target::Cuda;
  EXPECT_THAT([&] { writeExecutable(set.module(), plan, {}, output); },
              ThrowsMessage<Error>(HasSubstr("built without CUDA")));
}
#endif

TEST_F(Link, LeavesAnOldBinaryWholeOnFailure) {
  writeFile(output, "old");
  EXPECT_THROW(writeExecutable(set.module(), plan, {.cpu = "no-such-cpu"}, output), Error);
  EXPECT_EQ(MappedFile(output).bytes(), "old");
}

TEST_F(Link, NamesAnOutputThatCannotBeWrittenAndLeavesNothing) {
  std::filesystem::create_directory(output);
  for (const auto &path : {output, output / "absent" / "train"})
    EXPECT_THAT([&] { writeExecutable(set.module(), plan, {}, path); },
                ThrowsMessage<Error>(HasSubstr(path.string() + ": cannot write it")));
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(output.parent_path())), 1);
}

TEST_F(Link, WritesAPlanAlone) {
  writePlan(plan, output);
  EXPECT_EQ(plan::UnPackPlan(MappedFile(output).bytes().data())->kernels.at(0)->name, "twice");
}

} // namespace
} // namespace zerocc::codegen
