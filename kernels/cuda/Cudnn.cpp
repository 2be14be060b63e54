// Describes attention to cuDNN as a graph, and has cuDNN compile it.

#include "kernels/cuda/Cudnn.h"

#include "kernels/CudnnLimits.h"
#include "kernels/cuda/Nvrtc.h"

#include <cudnn_frontend.h>

namespace zerocc::kernels::cuda::cudnn {
namespace {

namespace fe = cudnn_frontend;
using Tensor = fe::graph::Tensor_attributes;

void checkCudnn(cudnnStatus_t status, std::string_view action) {
  if (status != CUDNN_STATUS_SUCCESS)
    fail("cuDNN failed to {}: {}", action, cudnnGetErrorString(status));
}

/// Its first line; the rest is the log of each engine that was tried.
std::string messageOf(fe::error_t status) {
  std::string message = status.get_message();
  return message.empty() ? "it gives no reason" : message.substr(0, message.find('\n'));
}

int64_t uidOf(int operand) { return operand + 1; }

/// Builds the frontend's graph of one problem.
class Description {
public:
  Description(int architecture, const Problem &problem) : problem(problem) {
    fe::DataType_t type =
        problem.type == FloatType::BF16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::HALF;
    graph->set_io_data_type(type)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT)
        .set_sm_version(architecture);

    if (problem.pass == Pass::Forward)
      addForward();
    else
      addBackward();
  }

  const std::shared_ptr<fe::graph::Graph> graph = std::make_shared<fe::graph::Graph>();

private:
  void addForward() {
    auto attributes = scaleAndMask<fe::graph::SDPA_attributes>();
    attributes.set_generate_stats(true);

    auto [out, statistics] = graph->sdpa(input(Q), input(K), input(V), attributes);
    place(*out, Out).set_output(true);
    place(*statistics, Statistics).set_output(true);
  }

  void addBackward() {
    auto attributes = scaleAndMask<fe::graph::SDPA_backward_attributes>();
    attributes.set_deterministic_algorithm(problem.pass == Pass::DeterministicBackward);
    if (isPacked()) {
      // Without these it sizes its workspace for a longest document in every slot.
      int64_t tokens = roundedUp(problem.packedTokens, 128);
      attributes.set_max_total_seq_len_q(tokens).set_max_total_seq_len_kv(tokens);
    }

    auto [dq, dk, dv] = graph->sdpa_backward(input(Q), input(K), input(V), input(Out), input(DOut),
                                             input(Statistics), attributes);
    place(*dq, DQ).set_output(true);
    place(*dk, DK).set_output(true);
    place(*dv, DV).set_output(true);
  }

  template <typename Attributes>
  Attributes scaleAndMask() {
    Attributes attributes;
    attributes.set_attn_scale(problem.scale).set_causal_mask(problem.causal);
    if (problem.window > 0)
      attributes.set_diagonal_band_left_bound(problem.window);
    if (isPacked())
      attributes.set_padding_mask(true)
          .set_seq_len_q(array(QueryLengths, fe::DataType_t::INT32, slots()))
          .set_seq_len_kv(array(KeyLengths, fe::DataType_t::INT32, slots()));
    return attributes;
  }

  std::shared_ptr<Tensor> input(Operand operand) {
    Tensor tensor;
    return graph->tensor(place(tensor, operand));
  }

  Tensor &place(Tensor &tensor, Operand operand) {
    if (operand == Statistics)
      tensor.set_data_type(fe::DataType_t::FLOAT);
    if (isPacked())
      tensor.set_ragged_offset(array(startsOf(operand), fe::DataType_t::INT64, slots() + 1));

    const auto &[dims, strides] = problem.layoutOf(operand);
    return tensor.set_uid(uidOf(operand))
        .set_dim({dims.begin(), dims.end()})
        .set_stride({strides.begin(), strides.end()});
  }

  /// It is declared once, however many tensors refer to it.
  std::shared_ptr<Tensor> array(Operand operand, fe::DataType_t type, int64_t size) {
    if (!arrays[operand])
      arrays[operand] = graph->tensor(Tensor()
                                          .set_uid(uidOf(operand))
                                          .set_data_type(type)
                                          .set_dim({size, 1, 1, 1})
                                          .set_stride({1, 1, 1, 1}));
    return arrays[operand];
  }

  bool isPacked() const { return problem.packedTokens > 0; }
  int64_t slots() const { return problem.queries.dims[0]; }

  const Problem &problem;
  std::array<std::shared_ptr<Tensor>, OperandCount> arrays;
};

int currentArchitecture() {
  int gpu = 0;
  cudaDeviceProp properties = {};
  check(cudaGetDevice(&gpu), "name the current GPU");
  check(cudaGetDeviceProperties(&properties, gpu), "describe the current GPU");
  return 10 * properties.major + properties.minor;
}

fe::error_t compile(fe::graph::Graph &graph, cudnnHandle_t handle, Pass pass) {
  fe::error_t status = graph.validate();
  if (status.is_good())
    status = graph.build_operation_graph(handle);
  if (status.is_good())
    status = graph.create_execution_plans({fe::HeurMode_t::A});
  if (status.is_good() && pass == Pass::DeterministicBackward)
    graph.deselect_numeric_notes({fe::NumericalNote_t::NONDETERMINISTIC});
  if (status.is_good())
    status = graph.check_support();
  return status.is_good() ? graph.build_plans() : status;
}

} // namespace

Handle open(cudaStream_t stream) {
  loadNvrtcBuiltins();

  cudnnHandle_t created = nullptr;
  checkCudnn(cudnnCreate(&created), "start");
  Handle handle(created, DestroyUnlessFailing<cudnnDestroy>());
  checkCudnn(cudnnSetStream(created, stream), "take a stream");
  return handle;
}

std::string refusalOn(int architecture, const Problem &problem) {
  if (problem.pass == Pass::DeterministicBackward && architecture < 90)
    return "its deterministic gradient needs sm_90";
  // The frontend refuses only the gradient there, though neither pass has packed statistics.
  if (problem.packedTokens > 0 && !CudnnAttention::hasNewerKernels(architecture))
    return "it takes packed documents only on sm_90 and sm_100";
  // There the frontend copies lengths from a temporary, which a CUDA graph would read too late.
  if (problem.pass != Pass::Forward && problem.packedTokens == 0 &&
      problem.keys.dims[2] % 128 != 0 && cudnnGetVersion() <= 91500)
    return "before 9.15.1, rows must be a multiple of 128 tokens";

  fe::error_t status = Description(architecture, problem).graph->validate();
  return status.is_good() ? "" : messageOf(status);
}

Graph build(const Handle &handle, const Problem &problem) {
  int architecture = currentArchitecture();
  if (std::string refusal = refusalOn(architecture, problem); !refusal.empty())
    return {.refusal = refusal};
  std::shared_ptr<fe::graph::Graph> graph = Description(architecture, problem).graph;
  try {
    if (fe::error_t status = compile(*graph, handle.get(), problem.pass); status.is_bad())
      return {.refusal = messageOf(status)};
  } catch (const fe::cudnnException &error) { // the frontend's older layer throws
    return {.refusal = messageOf({fe::error_code_t::CUDNN_BACKEND_API_FAILED, error.what()})};
  }

  auto issue = [handle, graph](const Operands &operands, void *workspace) {
    std::unordered_map<int64_t, void *> addresses;
    for (int operand = 0; operand < OperandCount; ++operand)
      if (operands[operand])
        addresses[uidOf(operand)] = const_cast<void *>(operands[operand]);
    if (fe::error_t status = graph->execute(handle.get(), addresses, workspace); status.is_bad())
      fail("cuDNN failed to run attention: {}", messageOf(status));
  };
  return {.workspaceBytes = graph->get_workspace_size(), .issue = issue};
}

} // namespace zerocc::kernels::cuda::cudnn
