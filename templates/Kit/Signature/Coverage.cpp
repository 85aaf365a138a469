// Refuses an aux tensor that is too short for an index. Each check names a position that the launch
// has, at which the mod's result rests on a load out of range, so a refusal is never a guess.
#include "templates/Signature/Ops.h"
#include "templates/Kit/Signature/Witness.h"

#include "llvm/ADT/MapVector.h"

#include <set>

using namespace mlir;

namespace lanewise::rules {
namespace {

/// Of formula, for one axis and for all, so that a launch's checks stay quick and fit its slots.
constexpr size_t axisBudget = 3000, totalBudget = 16000;

/// The leading arguments of an op's mods, and when a launch has that position.
struct Position {
  std::vector<Known> names;
  Formula exists = "1";
};

struct NamedMod {
  const char *key;
  Region *region;
  Region *mask = nullptr; ///< The mod counts only where this holds.
};

/// An op's mods, and the positions to try them at: those that assume least come first.
struct Survey {
  std::vector<NamedMod> mods;
  std::span<const std::string_view> names;
  Formula hasWork;
  std::vector<Position> positions;
};

Formula sizeOf(const char *tensor, int axis) {
  return tensor + (".size[" + std::to_string(axis) + "]");
}

Formula lastOf(const Formula &count) { return "(" + count + " - 1)"; }

Formula allPositive(std::initializer_list<Formula> counts) {
  Formula all = "1";
  for (const Formula &count : counts)
    all = both(all, "(" + count + " > 0)");
  return all;
}

/// The last row and head, and if `length` is known, then also the last query where `whole` holds.
void addQueries(Survey &survey, const Formula &batch, const Formula &heads, const Known &length,
                const Formula &whole) {
  Position position{std::vector<Known>(lw::Score)};
  position.names[lw::B] = lastOf(batch);
  position.names[lw::H] = lastOf(heads);
  survey.positions.push_back(position);
  if (!length)
    return;
  position.names[lw::Q] = lastOf(*length);
  position.names[lw::QLen] = length;
  position.names[lw::QStart] = position.names[lw::KvStart] = "0";
  position.exists = whole;
  survey.positions.push_back(position);
}

Survey surveyOf(lw::AttentionOp op) {
  Survey survey{{{"mask_mod", &op.getMask()}, {"score_mod", &op.getScore(), &op.getMask()}},
                lw::attentionModNames};
  if (op.getLayout() == lw::Layout::Packed) {
    const Formula batch = lastOf(sizeOf("cu_seqlens_q", 0));
    survey.hasWork = allPositive({batch, sizeOf("q", 0), sizeOf("q", 1), sizeOf("k", 0)});
    addQueries(survey, batch, sizeOf("q", 1), std::nullopt, "1");
    return survey;
  }
  const int lengthAxis = op.getLayout() == lw::Layout::Bhsd ? 2 : 1;
  const Formula batch = sizeOf("q", 0), heads = sizeOf("q", 3 - lengthAxis);
  const Formula queries = sizeOf("q", lengthAxis);
  const Formula keys = op.getPageSize() ? sizeOf("block_table", 1) : sizeOf("k", lengthAxis);
  survey.hasWork = allPositive({batch, heads, queries, keys});
  addQueries(survey, batch, heads, queries, "1");
  if (op.getPageSize())
    return survey;

  // The corners, and the end of the diagonal that a top-left causal mask keeps.
  Position position = survey.positions.back();
  position.names[lw::KvLen] = keys;
  position.exists = opposite("kv_lens.given");
  const Formula diagonal = lastOf("min(" + queries + ", " + keys + ")");
  for (const auto &[q, kv] : {std::pair{lastOf(queries), lastOf(keys)},
                              {lastOf(queries), "0"},
                              {"0", lastOf(keys)},
                              {"0", "0"},
                              {diagonal, diagonal}}) {
    position.names[lw::Q] = q;
    position.names[lw::Kv] = kv;
    survey.positions.push_back(position);
  }
  return survey;
}

Survey surveyOf(lw::SparseMlaOp op) {
  Survey survey{{{"score_mod", &op.getScore()}}, lw::attentionModNames};
  const bool packed = op.getPackedQ();
  const Formula batch = packed ? lastOf(sizeOf("cu_seqlens_q", 0)) : sizeOf("q", 0);
  const Formula queries = sizeOf("q", packed ? 0 : 1), heads = sizeOf("q", packed ? 1 : 2);
  survey.hasWork = allPositive({batch, heads, queries});
  addQueries(survey, batch, heads, packed ? Known() : queries, opposite("seqused_q.given"));
  if (op.getLayoutKv() == lw::CacheLayout::Packed)
    survey.positions.back().names[lw::KvStart].reset();
  return survey;
}

Survey surveyOf(lw::StateUpdateOp op) {
  const Formula rows = "(cu_seqlens.given ? cu_seqlens.size[0] - 1 : x.size[0])";
  const Formula heads = sizeOf("x", 2), channels = sizeOf("x", 3);
  return {{{"dt_mod", &op.getStep()}, {"gate_mod", &op.getGate()}},
          lw::stateModNames,
          allPositive({rows, sizeOf("x", 0), heads}),
          {{{lastOf(rows), lastOf(sizeOf("x", 1)), lastOf(heads), lastOf(channels)}},
           {{"0", "0", "0", "0"}}}};
}

/// The indices that one axis of a tensor must have room for.
struct Demands {
  Formula met = "1";
  Axes axes = 0;
  bool strict = false;
  std::set<std::pair<Formula, Formula>> seen; ///< Each index, and when it counts.
};

class Coverage {
public:
  Coverage(Signature &signature, const Survey &survey) : signature(signature), survey(survey) {}

  void add(const NamedMod &mod) {
    if (mod.region->empty() || mod.region->getOps<lw::AuxLoadOp>().empty())
      return;
    demands.clear();
    for (const Position &position : survey.positions)
      visit(mod, position);
    for (const auto &[place, demand] : demands)
      if (demand.met != "1")
        require(mod, place.first.str(), place.second, demand);
  }

private:
  void visit(const NamedMod &mod, const Position &position) {
    Witness witness(mod.region->front(), position.names);
    std::optional<Witness> mask;
    if (mod.mask && !mod.mask->empty())
      mask.emplace(mod.mask->front(), position.names);
    for (lw::AuxLoadOp load : mod.region->getOps<lw::AuxLoadOp>()) {
      auto aux = SymbolTable::lookupNearestSymbolFrom<lw::AuxOp>(load, load.getTensorAttr());
      for (const auto [axis, index] : llvm::enumerate(load.getIndices())) {
        const Known at = witness.valueOf(index);
        if (!at || at == "0")
          continue;
        const Guarded guarded{witness.axesOf(index), aux.getStrict()};
        const Formula counts = both(
            position.exists, both(witness.needs(load, guarded), mask ? mask->keeps(guarded) : "1"));
        demand(load.getTensor(), static_cast<int>(axis), *at, counts, guarded);
      }
    }
  }

  void demand(StringRef tensor, int axis, const Formula &index, const Formula &counts,
              Guarded guarded) {
    Demands &own = demands[{tensor, axis}];
    if (counts == "0" || own.seen.contains({index, "1"}) ||
        !own.seen.insert({index, counts}).second)
      return;
    const Formula size = sizeOf(tensor.str().c_str(), axis);
    const Formula fits =
        either(opposite(counts), "(max(" + index + ", -1 - " + index + ") < " + size + ")");
    if (own.met.size() + fits.size() > axisBudget || spent + fits.size() > totalBudget)
      return;
    spent += fits.size();
    own.met = both(own.met, fits);
    own.axes |= guarded.axes;
    own.strict = guarded.strict;
  }

  void require(const NamedMod &mod, const std::string &tensor, int axis, const Demands &demand) {
    std::string names;
    for (size_t name = 0; (demand.axes >> name) != 0; ++name)
      if (((demand.axes >> name) & 1) != 0)
        names += (names.empty() ? " by " : " and ") + std::string(survey.names[name]);
    const Formula broadcasts = demand.strict ? "0" : "(" + sizeOf(tensor.c_str(), axis) + " == 1)";
    signature.checks.push_back({tensor,
                                either(either(opposite(survey.hasWork), broadcasts), demand.met),
                                "is too short on axis " + std::to_string(axis) + ", which " +
                                    mod.key + " indexes" + names});
  }

  Signature &signature;
  const Survey &survey;
  llvm::MapVector<std::pair<StringRef, int>, Demands> demands;
  size_t spent = 0;
};

} // namespace

void requireCoverage(Signature &signature, Operation *op) {
  Survey survey;
  if (auto attention = dyn_cast<lw::AttentionOp>(op))
    survey = surveyOf(attention);
  else if (auto mla = dyn_cast<lw::SparseMlaOp>(op))
    survey = surveyOf(mla);
  else if (auto update = dyn_cast<lw::StateUpdateOp>(op))
    survey = surveyOf(update);
  Coverage coverage(signature, survey);
  for (const NamedMod &mod : survey.mods)
    coverage.add(mod);
}

} // namespace lanewise::rules
