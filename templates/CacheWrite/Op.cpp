// Writes tokens into the slots that they name. A team of lanes takes one head of one token.
#include "dialects/Lw/Verifiers.h"
#include "templates/Kit/Addressing/Sequence.h"
#include "templates/Kit/Ir/RowGrid.h"
#include "templates/Kit/Ir/Vectors.h"
#include "templates/Kit/Signature/Sequences.h"
#include "templates/Kit/Spec/Attributes.h"

#define GET_OP_CLASSES
#include "templates/CacheWrite/Op.h.inc"
#define GET_OP_CLASSES
#include "templates/CacheWrite/Op.cpp.inc"

using namespace mlir;

namespace lanewise {
namespace {

/// The columns that a lane moves at once.
constexpr int run = 8;

Val slotOf(KernelBuilder &k, const Val &token) {
  return k.read(k.wideArgument("slot_mapping.address") + token.u64() * 8, k.getI64Type());
}

Val slotCount(KernelBuilder &k) { return k.wideArgument("k.size[0] * k.size[1]"); }

} // namespace

Operation *lw::CacheWriteOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  return create(builder, loc, elementType(builder, spec[key::dtype]), spec[key::headDim],
                spec[key::vHeadDim], CacheAttrs(builder, spec).kvDType);
}

LogicalResult lw::CacheWriteOp::verify() {
  if (getKvDtypeAttr() && !isa<Float8E4M3FNType>(getKvDtypeAttr().getValue()))
    return emitOpError("kv_dtype must be f8E4M3FN, or absent");
  return success(succeeded(verifyRows(*this)) &&
                 succeeded(verifyHeadDim(*this, "v_head_dim", getVHeadDimAttr())));
}

void lw::CacheWriteOp::addArguments(Signature &signature, const Target &target) {
  using namespace rules;
  const Tensor slots(signature, {"slot_mapping", DType::I64, 1});
  slots.requireUnitLastStride();
  const Size heads{"k_new.size[1]", "k_new's head count"};
  for (const std::string name : {"k", "v"}) {
    const Size width =
        name == "k" ? stated("head_dim", getHeadDim()) : stated("v_head_dim", getVHeadDim());
    const Tensor tokens(signature, {name + "_new", dtypeOf(getDtype()), 3});
    tokens.requireRows(width, target);
    tokens.requireFewRows("tokens * heads");
    tokens.require(tokens.size(0) + " >= " + slots.size(0),
                   "must have a token for each entry of slot_mapping");
    const Tensor cache(signature, {name, dtypeOf(getKvDtype().value_or(getDtype())), 4,
                                   /*optional=*/false, /*written=*/true});
    cache.requireRows(width, target);
    cache.requireBoundedSizes();
    cache.requireSize(2, heads);
    if (name == "v") {
      tokens.requireSize(1, heads);
      cache.requireSize(0, {"k.size[0]", "k's page count"});
      cache.requireSize(1, {"k.size[1]", "k's page size"});
    }
    if (getKvDtype())
      addScale(signature, name + "_scale", heads);
  }
}

void lw::CacheWriteOp::buildVariant(ModuleOp variant, DictionaryAttr, const Target &target) {
  ContentCheck::addKernel(
      variant, target, "slot_mapping.size[0]", [](ContentCheck &check, const Val &token) {
        const Val slot = slotOf(check.k, token), count = slotCount(check.k);
        check.require(
            (slot == -1) | isBelow(slot, count),
            "tensor 'slot_mapping' must give each token -1 or one of the cache's {} slots, "
            "but entry {} is {}",
            {count, token, slot});
      });

  const unsigned runs = std::max(getHeadDim(), getVHeadDim()) / run;
  const RowGrid grid(target, std::min(target.lanes, static_cast<int>(llvm::bit_ceil(runs))));
  const Formula rows = "slot_mapping.size[0] * k_new.size[1]";
  KernelBuilder k(variant, "cache_write", target, grid.threads(), grid.blocks(rows));
  const Geometry geometry{getDtype(), getKvDtype().value_or(getDtype()), Layout::Packed,
                          /*pageSize=*/1};
  const Val heads = k.intArgument("k_new.size[1]"), pageSize = k.wideArgument("k.size[1]");

  const auto move = [&](const std::string &name, int cols, const Val &row, const Val &slot) {
    const RowTensor source = geometry.likeQueries(name + "_new", cols),
                    cache = geometry.likeCache(name, cols);
    const Val head = row % heads, page = slot / pageSize;
    const Val from = source.address(k, k.i32(0), head, row / heads);
    const Val to = cache.address(k, page.i32(), head, (slot - page * pageSize).i32());
    k.forRange(k.threadId() % grid.lanes * run, cols, grid.lanes * run, [&](const Val &col) {
      Vals vectors =
          readVectors(k, from + (col * tile::bytesOf(source.element)).u64(), source.element, run);
      if (geometry.quantised()) {
        const Val scale = cacheScale(k, name + "_scale", head);
        Vals floats = toFloats(vectors);
        for (Val &x : floats)
          x = x / scale;
        vectors = toVectors(floats, cache.element);
      }
      writeVectors(k, to + (col * tile::bytesOf(cache.element)).u64(), vectors);
    });
  };
  grid.forEachRow(k, rows, [&](Val row, Val live) {
    const Val slot = slotOf(k, select(live, row, 0) / heads);
    k.when(live & isBelow(slot, slotCount(k)), [&] {
      move("k", static_cast<int>(getHeadDim()), row, slot);
      move("v", static_cast<int>(getVHeadDim()), row, slot);
    });
  });
  grid.describe(variant);
}

} // namespace lanewise
