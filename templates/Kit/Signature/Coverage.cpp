#include "templates/Kit/Signature/Coverage.h"

#include "llvm/ADT/MapVector.h"

#include <set>

using namespace mlir;

namespace lanewise::rules {
namespace {

/// Of formula, for one axis and for all, so that a launch's checks stay quick and fit its slots.
constexpr size_t axisBudget = 3000, totalBudget = 16000;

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

void requireCoverage(Signature &signature, const Survey &survey) {
  Coverage coverage(signature, survey);
  for (const NamedMod &mod : survey.mods)
    coverage.add(mod);
}

} // namespace lanewise::rules
