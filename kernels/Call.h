// The contract of a library call: a handwritten or vendor kernel that the compiler schedules but
// does not generate. The IR's verifier, the cost model, the plan's validator, the devices and the
// reports know a call only through this file.
//
// The call `foo_bar` is the class `FooBarCall` in kernels/calls/FooBar.h, with a function
// `prepareFooBar` in kernels/cpu/calls/FooBar.cpp and, if it runs on a GPU, another in
// kernels/cuda/calls/FooBar.cpp. The build finds these files by their names.

#ifndef ZEROCC_KERNELS_CALL_H
#define ZEROCC_KERNELS_CALL_H

#include "kernels/Arguments.h"
#include "kernels/Layout.h"
#include "kernels/Work.h"

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace zerocc::kernels {

enum class Target { Cpu, Cuda };

using Shape = std::vector<int64_t>;

/// A dense row-major tensor that a call reads or writes.
struct Operand {
  std::string name;
  ElementType type = ElementType::F32;
  Shape shape = {};
  /// Null until the call is about to run.
  void *address = nullptr;

  int64_t elements() const;
  int64_t bytes() const { return StoredType{type}.bytesFor(elements()); }
};

/// A flag is 0 or 1.
struct Option {
  std::string name;
  double value = 0;
};

/// One use of a kernel. Operands and options have the names that the graph op gives them, and may
/// come in any order.
struct Call {
  std::string kernel;
  /// Inputs and outputs alike.
  std::vector<Operand> operands = {};
  std::vector<Option> options = {};
  Scratch workspace = {};
  /// The rank that runs it. Only a call on a shard needs to know.
  int64_t rank = 0;

  /// Null for an operand that is absent.
  const Operand *find(std::string_view name) const;

  //===--- For a call that has passed its check ---===//

  /// The operand must be present.
  const Operand &operator[](std::string_view name) const;

  /// Null for an operand that is absent.
  template <typename T = void>
  T *address(std::string_view name) const {
    const Operand *operand = find(name);
    return operand ? static_cast<T *>(operand->address) : nullptr;
  }

  /// An option that is absent has its default.
  double real(std::string_view option) const;
  int64_t integer(std::string_view option) const;
  bool flag(std::string_view option) const { return real(option) != 0; }

  /// Of all operands together.
  double operandBytes() const;
};

/// The element types that an operand may have.
enum class Accepts { Floats, Float32, Int32, Bytes, Fp8 };

struct OperandRule {
  std::string_view name;
  Accepts types = Accepts::Floats;
  bool optional = false;
};

enum class OptionKind { Flag, Integer, Real };

struct OptionRule {
  std::string_view name;
  OptionKind kind = OptionKind::Flag;
  double byDefault = 0;
  bool required = false;
};

struct Signature {
  /// In the order of the graph op's operands and results.
  std::vector<OperandRule> inputs, outputs;
  std::vector<OptionRule> options;
  /// The input, if any, that must be in the first output's buffer.
  std::string_view updatesInPlace;
  /// Whether it adds an optional input `addend`, which may be in the buffer of its float32 result.
  /// Such a call adds it unscaled if it is given no `beta`.
  bool accumulates = false;
};

/// Why something cannot be done, worded for the user; empty if it can.
using Refusal = std::string;

/// All that is known of a kernel without running it. Only `check` takes a call that has not passed
/// `check`. Nothing here reads an address or throws.
class CallDefinition {
public:
  explicit CallDefinition(Signature signature) : signature(std::move(signature)) {}
  virtual ~CallDefinition() = default;

  /// Whether the operands and options fit the signature and each other. The refusal completes
  /// "the call ...", as in "needs the operand `lhs`". Sizes of a call that passes cannot overflow.
  Refusal check(const Call &call) const;

  /// Whether the target has a kernel that takes the call. The refusal stands alone.
  Refusal checkTarget(const Call &call, Target target) const;

  /// For a call that a GPU can run on a vendor's kernel or on zerocc's own: why the vendor's would
  /// refuse it, as a short clause. `architecture` is 90 for sm_90, or 0 for any GPU from sm_80 on.
  virtual Refusal whyNotVendorKernel(const Call &call, int architecture, bool reproducible) const {
    return {};
  }

  virtual Work work(const Call &call) const = 0;

  /// The workspace without which the call cannot run.
  virtual int64_t leastWorkspaceBytes(const Call &call) const { return 0; }

  /// The workspace to plan for. A vendor's library that gets less takes a slower way.
  virtual int64_t workspaceBytes(const Call &call, Target target) const {
    return leastWorkspaceBytes(call);
  }

  /// What tells calls of this kernel apart in a report, in one line.
  virtual std::string describe(const Call &call) const = 0;

  /// What a profile divides by the call's time to give its rates. A stored profile is matched to
  /// its plan by these bytes and by `describe`, so neither may change once it is released.
  virtual Work reportedWork(const Call &call) const { return work(call); }

  const Signature signature;

private:
  /// The call's own rules. It fits the signature, and no operand has over `kMaxElements`.
  virtual Refusal checkShapes(const Call &call) const = 0;

  /// What the CUDA kernel cannot take.
  virtual Refusal checkCudaLimits(const Call &call) const { return {}; }
};

/// Far above any real tensor, and low enough that sums of their bytes cannot overflow.
constexpr int64_t kMaxElements = int64_t{1} << 53;

/// Null if there is no kernel of that name.
const CallDefinition *findCall(std::string_view kernel);

/// The names of all kernels, in order.
std::vector<std::string_view> callNames();

/// A known kernel as reports name it: "AttentionGrad" for `attention_grad`.
std::string_view callTitle(std::string_view kernel);

//===--- For definitions ---===//

/// As MLIR spells them: "bf16", and "2x3xbf16".
std::string_view typeName(ElementType type);
std::string typeName(const Operand &operand);

/// The product of some of a checked operand's sizes.
int64_t productOf(std::span<const int64_t> sizes);

inline bool haveSameType(const Operand &first, const Operand &second) {
  return first.type == second.type && first.shape == second.shape;
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALL_H
