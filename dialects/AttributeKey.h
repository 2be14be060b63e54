// Attributes that one pass leaves on an op for another: typed where they are used, and verified.

#ifndef ZEROCC_DIALECTS_ATTRIBUTEKEY_H
#define ZEROCC_DIALECTS_ATTRIBUTEKEY_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/Operation.h"

namespace zerocc {

/// The name of a discardable attribute, and the type of its value.
template <typename AttrT>
struct AttributeKey {
  /// Null if `op` has none.
  AttrT get(mlir::Operation *op) const {
    return llvm::dyn_cast_or_null<AttrT>(op->getDiscardableAttr(name));
  }

  bool isOn(mlir::Operation *op) const { return get(op) != nullptr; }

  void set(mlir::Operation *op, AttrT value) const { op->setDiscardableAttr(name, value); }

  /// Removes it, and returns what it was.
  AttrT take(mlir::Operation *op) const {
    return llvm::dyn_cast_or_null<AttrT>(op->removeDiscardableAttr(name));
  }

  llvm::StringLiteral name;
};

/// A mark, which an op has or lacks.
struct UnitKey : AttributeKey<mlir::UnitAttr> {
  void set(mlir::Operation *op) const {
    AttributeKey::set(op, mlir::UnitAttr::get(op->getContext()));
  }
};

struct IntegerKey : AttributeKey<mlir::IntegerAttr> {
  std::optional<int64_t> get(mlir::Operation *op) const { return valueOf(AttributeKey::get(op)); }

  void set(mlir::Operation *op, int64_t value) const {
    AttributeKey::set(op, mlir::Builder(op).getI64IntegerAttr(value));
  }

  std::optional<int64_t> take(mlir::Operation *op) const { return valueOf(AttributeKey::take(op)); }

private:
  static std::optional<int64_t> valueOf(mlir::IntegerAttr value) {
    return value ? std::optional(value.getInt()) : std::nullopt;
  }
};

/// Checks one attribute against the keys of its dialect, for `verifyOperationAttribute`.
class AttributeVerifier {
public:
  AttributeVerifier(mlir::Operation *op, mlir::NamedAttribute attribute)
      : op(op), attribute(attribute) {}

  /// If the attribute is `key`, it must have the key's type and `fitsOp` must hold. `expected` says
  /// both in words. An integer must not be negative.
  template <typename AttrT>
  AttributeVerifier &allow(const AttributeKey<AttrT> &key, bool fitsOp, llvm::StringRef expected) {
    if (attribute.getName() != key.name)
      return *this;

    isKnown = true;
    auto integer = llvm::dyn_cast<mlir::IntegerAttr>(attribute.getValue());
    bool isCount = !integer || (integer.getType().isSignlessInteger(64) && integer.getInt() >= 0);
    if (!fitsOp || !llvm::isa<AttrT>(attribute.getValue()) || !isCount)
      unmet = expected;
    return *this;
  }

  mlir::LogicalResult verify() const {
    if (!isKnown)
      return op->emitOpError("has the unknown attribute ") << attribute.getName();
    if (!unmet.empty())
      return op->emitOpError("has ") << attribute.getName() << ", which must be " << unmet;
    return mlir::success();
  }

private:
  mlir::Operation *op;
  mlir::NamedAttribute attribute;
  bool isKnown = false;
  llvm::StringRef unmet;
};

} // namespace zerocc

#endif // ZEROCC_DIALECTS_ATTRIBUTEKEY_H
