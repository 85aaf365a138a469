#include "templates/Append/Op.h"
#include "templates/Kit/Signature/Sequences.h"

namespace lanewise::rules {
namespace {

Tensor addTable(Signature &signature, const char *name, DType dtype) {
  Tensor table(signature, {name, dtype, 2});
  table.requireUnitLastStride();
  table.requireForwardStrides();
  return table;
}

void addTables(Signature &signature, DType dtype, const Size &width) {
  const Tensor cos = addTable(signature, "rotary_cos", dtype);
  cos.requireBoundedSizes();
  cos.require(cos.size(0) + " > 0", "must have at least one position on axis 0");
  const Formula rotated = "2 * " + cos.size(1);
  const std::string step = std::to_string(lw::rotaryStep);
  cos.require(rotated + " > 0 && " + rotated + " % " + step + " == 0 && " + rotated +
                  " <= " + width.value,
              "must have rotary_dim / 2 on axis 1, where rotary_dim is a multiple of " + step +
                  " from " + step + " to " + width.name);
  const Tensor sin = addTable(signature, "rotary_sin", dtype);
  for (const int axis : {0, 1})
    sin.requireSize(axis, cos.sizeAs(axis, "size"));
}

void addQueries(const Sequences &tokens, DType dtype, const Size &width) {
  const Tensor q = tokens.addRows({.name = "q", .dtype = dtype, .optional = true}, width);
  q.requireFewRows("tokens * heads");
  const Tensor out = tokens.addRows(
      {.name = "q_out", .dtype = dtype, .optional = true, .written = true, .inPlaceOf = {"q"}},
      width);
  q.require(out.given(), "is given, so 'q_out' must be too");
  out.require(q.given(), "is given, so 'q' must be too");
  out.requireSize(tokens.headAxis, q.sizeAs(tokens.headAxis, "head count"));
  addInteger(tokens.signature, "rotate_q_at_start", 1);
}

} // namespace
} // namespace lanewise::rules

namespace lanewise {

void lw::AppendOp::addArguments(Signature &signature, const Target &target) {
  using namespace rules;
  const DType dtype = dtypeOf(getDtype());
  const CacheFormat format = CacheFormat::of(*this);
  const rules::Sequences tokens(signature, target, getLayout(), {"k_new", dtype}, format.kWidth);
  tokens.addRows({"v_new", dtype}, format.vWidth).requireSize(tokens.headAxis, tokens.heads());

  const KvCache cache = addKvCache(tokens, format, rules::Access::Write);
  cache.k.requireSize(cache.headAxis, tokens.heads());
  const Tensor lengths(signature,
                       {"kv_lens_out", DType::I32, 1, /*optional=*/true, /*written=*/true});
  lengths.requireSize(0, tokens.batch());
  lengths.requireUnitLastStride();
  if (getPageSize())
    addInteger(signature, "keys_before", lw::maxExtent);

  if (!getRotary())
    return;
  addTables(signature, dtype, format.kWidth);
  addQueries(tokens, dtype, format.kWidth);
}

} // namespace lanewise
