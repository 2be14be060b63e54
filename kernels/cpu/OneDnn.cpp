// Sets up and runs oneDNN's matmul, with OpenMP's own threads turned off.

#include "kernels/cpu/OneDnn.h"

#include "kernels/Error.h"

#include <oneapi/dnnl/dnnl.hpp>

#include <array>
#include <vector>

// From libgomp, which oneDNN runs on. Clang has no header for that library.
extern "C" void omp_set_num_threads(int); // NOLINT(readability-identifier-naming)

namespace zerocc::kernels::cpu {
namespace {

using DataType = dnnl::memory::data_type;

/// OpenMP's workers would spin on cores that belong to other ranks. The setting is per thread.
void disableOpenMpTeams() { omp_set_num_threads(1); }

const dnnl::engine &engine() {
  static const dnnl::engine shared(dnnl::engine::kind::cpu, 0);
  return shared;
}

dnnl::memory::desc describe(int64_t rows, int64_t columns, FloatType type, int64_t stride,
                            bool transposed) {
  // oneDNN takes a last stride of 1 to mean "not transposed", so such a row is described that way.
  if (transposed && stride == 1) {
    transposed = false;
    stride = columns;
  }
  return {{rows, columns},
          type == FloatType::BF16 ? DataType::bf16 : DataType::f32,
          transposed ? dnnl::memory::dims{1, stride} : dnnl::memory::dims{stride, 1}};
}

/// A set's code contains the bits of each set that it includes.
bool uses(unsigned isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }

} // namespace

bool multipliesNatively(FloatType type) {
  return type == FloatType::F32 || (type == FloatType::BF16 && uses(dnnl_cpu_isa_avx512_core_bf16));
}

bool hasMatrixUnit() { return uses(dnnl_cpu_isa_avx512_core_amx); }

struct Gemm::Handles {
  struct OfThread {
    dnnl::stream stream;
    dnnl::memory a, b, out, scratch;
  };

  dnnl::matmul primitive;
  size_t scratchBytes = 0;
  std::vector<OfThread> threads;
};

Gemm::Gemm(const GemmShape &shape, int threads) : handles(std::make_unique<Handles>()) {
  disableOpenMpTeams();
  try {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    if (shape.accumulates) {
      dnnl::post_ops addition;
      addition.append_sum();
      attributes.set_post_ops(addition);
    }
    auto a = describe(shape.m, shape.k, shape.inputType, shape.strideA, shape.transposeA);
    auto b = describe(shape.k, shape.n, shape.inputType, shape.strideB, shape.transposeB);
    auto out = describe(shape.m, shape.n, FloatType::F32, shape.strideOut, false);
    dnnl::matmul::primitive_desc description(dnnl::matmul::desc(a, b, out), attributes, engine());
    handles->primitive = dnnl::matmul(description);
    handles->scratchBytes = description.scratchpad_desc().get_size();

    auto view = [](const dnnl::memory::desc &layout) {
      return dnnl::memory(layout, engine(), DNNL_MEMORY_NONE);
    };
    for (int thread = 0; thread < threads; ++thread)
      handles->threads.push_back({dnnl::stream(engine()), view(a), view(b), view(out),
                                  view(description.scratchpad_desc())});
  } catch (const dnnl::error &error) {
    fail("oneDNN cannot multiply {} x {} by {} x {}: {}", shape.m, shape.k, shape.k, shape.n,
         error.what());
  }
}

Gemm::~Gemm() = default;

size_t Gemm::scratchBytes() const { return handles->scratchBytes; }

void Gemm::run(const void *a, const void *b, float *out, void *scratch, int thread) const {
  disableOpenMpTeams();
  Handles::OfThread &own = handles->threads[thread];
  own.a.set_data_handle(const_cast<void *>(a));
  own.b.set_data_handle(const_cast<void *>(b));
  own.out.set_data_handle(out);
  if (handles->scratchBytes)
    own.scratch.set_data_handle(scratch);

  // The C++ call would take its operands in a hash map, and copy them to a vector.
  std::array<dnnl_exec_arg_t, 4> operands = {{{DNNL_ARG_SRC, own.a.get()},
                                              {DNNL_ARG_WEIGHTS, own.b.get()},
                                              {DNNL_ARG_DST, own.out.get()},
                                              {DNNL_ARG_SCRATCHPAD, own.scratch.get()}}};
  dnnl::error::wrap_c_api(dnnl_primitive_execute(handles->primitive.get(), own.stream.get(),
                                                 handles->scratchBytes ? 4 : 3, operands.data()),
                          "oneDNN failed to multiply");
  own.stream.wait();
}

} // namespace zerocc::kernels::cpu
