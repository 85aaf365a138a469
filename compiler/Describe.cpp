#include "compiler/Describe.h"

#include "dialects/Tile/Launch.h"
#include "dialects/Tile/Tile.h"
#include "runtime/Error.h"

using namespace mlir;

namespace lanewise {
namespace {

namespace launch = tile::launch;

Error malformed(StringRef name) {
  return {Error::Kind::Internal, "a kernel has no valid '" + name.str() + "' attribute"};
}

template <class Attr> Attr required(DictionaryAttr attributes, StringRef name) {
  const Attr found = attributes ? attributes.getAs<Attr>(name) : Attr();
  if (!found)
    throw malformed(name);
  return found;
}

std::string textOf(DictionaryAttr attributes, StringRef name) {
  return required<StringAttr>(attributes, name).str();
}

int integerOf(DictionaryAttr attributes, StringRef name) {
  return static_cast<int>(required<IntegerAttr>(attributes, name).getInt());
}

std::vector<Formula> formulasOf(DictionaryAttr attributes, StringRef name) {
  std::vector<Formula> formulas;
  for (const Attribute item : required<ArrayAttr>(attributes, name)) {
    if (!isa<StringAttr>(item))
      throw malformed(name);
    formulas.push_back(cast<StringAttr>(item).str());
  }
  return formulas;
}

TensorMap describeMap(DictionaryAttr map) {
  const std::optional<DType> dtype = parseDType(textOf(map, "dtype"));
  if (!dtype)
    throw malformed("dtype");
  return {.dtype = *dtype,
          .address = textOf(map, "address"),
          .sizes = formulasOf(map, "sizes"),
          .byteStrides = formulasOf(map, "strides"),
          .box = formulasOf(map, "box")};
}

Kernel describeKernel(func::FuncOp function) {
  Kernel kernel{.name = function.getName().str(),
                .grid = textOf(function->getAttrDictionary(), launch::grid),
                .threads = integerOf(function->getAttrDictionary(), launch::threads)};
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    const DictionaryAttr attributes = function.getArgAttrDict(i);
    if (isa<tile::TensorMapType>(type))
      kernel.args.emplace_back(describeMap(required<DictionaryAttr>(attributes, launch::map)));
    else
      kernel.args.emplace_back(WordArg{textOf(attributes, launch::value)});
  }
  return kernel;
}

} // namespace

Variant describeVariant(ModuleOp variant) {
  const DictionaryAttr attributes = variant->getAttrDictionary();
  Variant described{.name = textOf(attributes, SymbolTable::getSymbolAttrName()),
                    .schedule = textOf(attributes, launch::schedule),
                    .guard = textOf(attributes, launch::guard),
                    .workspaceBytes = textOf(attributes, launch::workspace)};
  for (const func::FuncOp function : variant.getOps<func::FuncOp>())
    described.kernels.push_back(describeKernel(function));
  return described;
}

void describeLowered(ModuleOp lowered, Kernel &kernel) {
  Operation *function = lowered.lookupSymbol(kernel.name);
  const DictionaryAttr attributes = function != nullptr ? function->getAttrDictionary() : nullptr;
  kernel.sharedBytes = integerOf(attributes, launch::sharedBytes);
  kernel.startsEarly = attributes.contains(launch::startsEarly);
}

} // namespace lanewise
