// Library calls on the stand-ins, each with the workspace that the compiler would plan.

#include "kernels/cuda/Calls.h"
#include "test/cuda/fake/Machine.h"
#include "test/kernels/CallSuite.h"

namespace zerocc::kernels::test {
namespace {

struct OnCuda {
  static void run(Call call) {
    fake::machine = {};
    int64_t bytes = findCall(call.kernel)->workspaceBytes(call, Target::Cuda);
    std::vector<std::byte> workspace(bytes);
    call.workspace = {workspace.data(), bytes};

    cuda::Queue queue(nullptr);
    cuda::prepare(queue, call)();
    EXPECT_EQ(fake::machine.gpus[0].freeBytes, fake::Gpu().freeBytes) << "a call allocates nothing";
  }
};

} // namespace

INSTANTIATE_TYPED_TEST_SUITE_P(Cuda, Calls, OnCuda);

} // namespace zerocc::kernels::test
