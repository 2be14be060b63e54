// The problems of Problems.h, as library calls.

#ifndef ZEROCC_TEST_KERNELS_CALLS_H
#define ZEROCC_TEST_KERNELS_CALLS_H

#include "kernels/Call.h"

namespace zerocc::kernels::test {

enum class Addend { None, Apart, InPlace };

/// A null `address` leaves the operand out.
inline void addOperand(Call &call, const char *name, ElementType type, Shape shape,
                       const void *address) {
  if (address)
    call.operands.push_back({name, type, std::move(shape), const_cast<void *>(address)});
}

/// Replaces or adds an operand.
inline Call with(Call call, const Operand &operand) {
  std::erase_if(call.operands, [&](const Operand &old) { return old.name == operand.name; });
  call.operands.push_back(operand);
  return call;
}

inline Call withOption(Call call, const char *name, double value) {
  call.options.push_back({name, value});
  return call;
}

inline Call callOf(const MatmulArguments &args) {
  auto matrices = [&](int64_t rows, int64_t columns, bool transposed = false) {
    return transposed ? Shape{args.batch, columns, rows} : Shape{args.batch, rows, columns};
  };
  ElementType input = elementType(args.inputType), output = elementType(args.outputType);

  Call call{.kernel = "matmul",
            .options = {{"transpose_lhs", 1.0 * args.transposeA},
                        {"transpose_rhs", 1.0 * args.transposeB},
                        {"alpha", args.alpha},
                        {"beta", args.addend ? args.beta : 1}}};
  addOperand(call, "lhs", input, matrices(args.m, args.k, args.transposeA), args.a);
  addOperand(call, "rhs", input, matrices(args.k, args.n, args.transposeB), args.b);
  addOperand(call, "addend", output, matrices(args.m, args.n), args.addend);
  addOperand(call, "addend", output, {args.n}, args.bias);
  addOperand(call, "result", output, matrices(args.m, args.n), args.out);
  return call;
}

inline Call callOf(const AttentionArguments &args) {
  Shape queries = {args.batch, args.queryLength, args.heads, args.headSize};
  Shape keys = {args.batch, args.keyLength, args.kvHeads, args.headSize};
  ElementType type = elementType(args.type);

  Call call{.kernel = "attention",
            .options = {{"scale", args.scale},
                        {"causal", 1.0 * args.causal},
                        {"window", 1.0 * args.window},
                        {"dropout", args.dropout},
                        {"salt", 1.0 * args.salt},
                        {"softcap", args.softcap}}};
  addOperand(call, "query", type, queries, args.q);
  addOperand(call, "key", type, keys, args.k);
  addOperand(call, "value", type, keys, args.v);
  addOperand(call, "segments", ElementType::I32, {args.batch, args.queryLength}, args.segments);
  addOperand(call, "keys", ElementType::I32, {args.batch, 2}, args.rowKeys);
  addOperand(call, "output", type, queries, args.out);
  addOperand(call, "log_sum_exp", ElementType::F32, {args.batch, args.heads, args.queryLength},
             args.logSumExp);
  return call;
}

inline Call callOf(const AttentionGradArguments &args) {
  Call call = callOf(args.forward);
  Operand query = call["query"], key = call["key"];

  call.kernel = "attention_grad";
  addOperand(call, "d_output", query.type, query.shape, args.dOut);
  addOperand(call, "d_query", query.type, query.shape, args.dq);
  addOperand(call, "d_key", key.type, key.shape, args.dk);
  addOperand(call, "d_value", key.type, key.shape, args.dv);
  call.workspace = {args.delta, call["log_sum_exp"].bytes()};
  return call;
}

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_CALLS_H
