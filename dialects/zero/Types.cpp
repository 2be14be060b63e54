// The mesh's axes, quantised blocks and flat buffers: their syntax, constraints and methods.

#include "dialects/zero/Zero.h"
#include "kernels/Layout.h"

#include "llvm/ADT/SmallSet.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

//===--- Axes ---===//

static ParseResult parseAxis(AsmParser &parser, Axis &axis) {
  axis.kind = AxisKind::Data;
  if (StringRef name; succeeded(parser.parseOptionalKeyword(&name))) {
    std::optional<AxisKind> kind = symbolizeAxisKind(name);
    if (!kind)
      return parser.emitError(parser.getCurrentLocation(),
                              "an axis is node, data, expert or sequence");
    axis.kind = *kind;
  }
  return parser.parseInteger(axis.size);
}

static void printAxis(AsmPrinter &printer, Axis axis) {
  printer << stringifyAxisKind(axis.kind) << ' ' << axis.size;
}

Attribute AxesAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  SmallVector<Axis> axes;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     [&] { return parseAxis(parser, axes.emplace_back()); }))
    return {};
  return parser.getChecked<AxesAttr>(start, parser.getContext(), ArrayRef(axes));
}

void AxesAttr::print(AsmPrinter &printer) const {
  printer << '[';
  llvm::interleaveComma(getAxes(), printer, [&](Axis axis) { printAxis(printer, axis); });
  printer << ']';
}

LogicalResult AxesAttr::verify(function_ref<InFlightDiagnostic()> emitError, ArrayRef<Axis> axes) {
  if (axes.empty() || llvm::any_of(axes, [](Axis axis) { return axis.size < 1; }))
    return emitError() << "a mesh needs an axis, and each axis a rank";

  llvm::SmallSet<AxisKind, 4> seen;
  for (auto [index, axis] : llvm::enumerate(axes))
    if (!seen.insert(axis.kind).second && axes[index - 1].kind != axis.kind)
      return emitError() << "the '" << stringifyAxisKind(axis.kind) << "' axes must be adjacent";
  return success();
}

int64_t AxesAttr::getRanks() const {
  return groupAlong([](size_t) { return true; }).size;
}

RankGroup AxesAttr::groupAlong(AxisKind kind) const {
  return groupAlong([&](size_t index) { return getAxes()[index].kind == kind; });
}

RankGroup AxesAttr::groupAlong(function_ref<bool(size_t)> isChosen) const {
  RankGroup group;
  for (auto [index, axis] : llvm::enumerate(getAxes())) {
    if (isChosen(index))
      group = {1, group.size * axis.size};
    else if (group.size > 1)
      group.stride *= axis.size;
  }
  return group;
}

//===--- Blocks ---===//

BlocksType BlocksType::getIntegers(MLIRContext *context, unsigned bits) {
  return get(context, kernels::kBlockElements, IntegerType::get(context, bits),
             Float32Type::get(context), Codebook::Integers);
}

BlocksType BlocksType::getFourBit(MLIRContext *context, Codebook codebook, bool nested) {
  Type scale = nested ? Type(IntegerType::get(context, 8)) : Float32Type::get(context);
  return get(context, kernels::kFourBitRun, IntegerType::get(context, 4), scale, codebook);
}

BlocksType BlocksType::getMoment(MLIRContext *context, Codebook codebook) {
  return get(context, kernels::kBlockElements, IntegerType::get(context, 8),
             Float32Type::get(context), codebook);
}

LogicalResult BlocksType::verify(function_ref<InFlightDiagnostic()> emitError, int64_t blockSize,
                                 Type format, Type scale, Codebook codebook) {
  unsigned bits = format.isIntOrFloat() ? format.getIntOrFloatBitWidth() : 0;
  bool isFloatScale = llvm::isa<FloatType>(scale) && scale.getIntOrFloatBitWidth() % 8 == 0;
  bool isCodedScale = scale.isInteger(8) && codebook != Codebook::Integers;
  if ((bits != 4 && bits != 8) || !(isFloatScale || isCodedScale))
    return emitError() << "blocks need a format of 4 or 8 bits, and a float scale of whole bytes";
  if (blockSize < 2 || kernels::kBlockElements % blockSize != 0)
    return emitError() << "a block size must be even and divide " << kernels::kBlockElements;
  return success();
}

int64_t zero::bytesFor(Type elementType, int64_t elements) {
  auto blocks = dyn_cast<BlocksType>(elementType);
  if (!blocks)
    return elements * elementType.getIntOrFloatBitWidth() / 8;

  int64_t scales = llvm::divideCeil(elements, blocks.getBlockSize());
  return bytesFor(blocks.getFormat(), scales * blocks.getBlockSize()) +
         bytesFor(blocks.getScale(), scales);
}

//===--- Flat buffers ---===//

Type FlatType::parse(AsmParser &parser) {
  SMLoc start = parser.getCurrentLocation();
  int64_t elements = 0;
  Type elementType;
  if (parser.parseLess() || parser.parseInteger(elements) || parser.parseKeyword("x") ||
      parser.parseType(elementType))
    return {};

  SmallVector<Axis> axes;
  SmallVector<Layout> layouts;
  Place place = Place::Device;
  while (place == Place::Device && succeeded(parser.parseOptionalComma())) {
    if (StringRef word; succeeded(parser.parseOptionalKeyword(&word, {"host", "disk"}))) {
      place = *symbolizePlace(word);
      continue;
    }

    if (parseAxis(parser, axes.emplace_back()))
      return {};
    FailureOr<Layout> layout = FieldParser<Layout>::parse(parser);
    if (failed(layout))
      return {};
    layouts.push_back(*layout);
  }

  auto mesh = parser.getChecked<AxesAttr>(start, parser.getContext(), ArrayRef(axes));
  if (!mesh || parser.parseGreater())
    return {};
  return parser.getChecked<FlatType>(start, parser.getContext(), elements, elementType, mesh,
                                     ArrayRef(layouts), place);
}

void FlatType::print(AsmPrinter &printer) const {
  printer << '<' << getElements() << " x " << getElementType();
  for (auto [axis, layout] : llvm::zip_equal(getMesh().getAxes(), getLayouts())) {
    printer << ", ";
    printAxis(printer, axis);
    printer << ' ' << stringifyLayout(layout);
  }
  if (getPlace() != Place::Device)
    printer << ", " << stringifyPlace(getPlace());
  printer << '>';
}

LogicalResult FlatType::verify(function_ref<InFlightDiagnostic()> emitError, int64_t elements,
                               Type elementType, AxesAttr mesh, ArrayRef<Layout> layouts, Place) {
  if (!isa<FloatType, BlocksType>(elementType) && !elementType.isInteger(64))
    return emitError() << "the elements must be floats, i64 or !zero.blocks, not " << elementType;

  int64_t shards = 1;
  for (auto [axis, layout] : llvm::zip_equal(mesh.getAxes(), layouts))
    shards *= layout == Layout::Sharded || layout == Layout::Pieces ? axis.size : 1;
  if (elements < 1 || elements % shards != 0)
    return emitError() << elements << " elements do not divide among " << shards << " shards";

  auto blocks = dyn_cast<BlocksType>(elementType);
  if (blocks && elements / shards % blocks.getBlockSize() != 0)
    return emitError() << "a shard of " << elements / shards << " elements is not whole blocks";
  return success();
}

int64_t FlatType::count(Layout layout) const { return group(layout).size; }

bool FlatType::isQuantized() const { return llvm::isa<BlocksType>(getElementType()); }

FlatType FlatType::with(Type elementType) const {
  return get(getContext(), getElements(), elementType, getMesh(), getLayouts(), getPlace());
}

FlatType FlatType::on(Place place) const {
  return get(getContext(), getElements(), getElementType(), getMesh(), getLayouts(), place);
}

FlatType FlatType::replace(Layout from, Layout to) const {
  return replaceWithin(getMesh().getRanks(), from, to);
}

FlatType FlatType::replaceWithin(int64_t ranks, Layout from, Layout to) const {
  SmallVector<Layout> layouts(getLayouts());
  int64_t spanned = 1;
  for (auto [axis, layout] :
       llvm::zip_equal(llvm::reverse(getMesh().getAxes()), llvm::reverse(layouts))) {
    spanned *= axis.size;
    if (spanned <= ranks && layout == from)
      layout = to;
  }
  return get(getContext(), getElements(), getElementType(), getMesh(), layouts, getPlace());
}

FlatType FlatType::joinDistinct() const {
  return get(getContext(), getElements() * count(Layout::Distinct), getElementType(), getMesh(),
             replace(Layout::Distinct, Layout::Replicated).getLayouts(), getPlace());
}

RankGroup FlatType::group(Layout layout) const {
  return getMesh().groupAlong([&](size_t axis) { return getLayouts()[axis] == layout; });
}

RankGroup FlatType::groupChangedIn(FlatType other) const {
  return getMesh().groupAlong(
      [&](size_t axis) { return getLayouts()[axis] != other.getLayouts()[axis]; });
}
