#include "compiler/Analysis/Explain.h"

#include "api/Jit.h"
#include "runtime/Error.h"
#include "tools/harness/Inputs.h"
#include "tools/lanewise/Flags.h"

#include <nlohmann/json.hpp>

#include <iostream>
#include <sstream>

namespace lanewise::cli {
namespace {

using Json = nlohmann::ordered_json;

/// The mask's tiles for the example's lengths, which are cut down where a screen cannot hold them.
struct Picture {
  TileGrid grid;
  bool shortened = false;
  std::vector<std::string> rows;
  int64_t empty = 0, partial = 0, full = 0;
};

struct Explanation {
  Spec spec;
  Cache::Entry artifact;
  Tuning tuning;
  std::vector<ModReport> mods;
  std::optional<Picture> picture; ///< Of an op that has a mask.
};

TileGrid gridOf(const Spec &spec, const Variant &variant) {
  harness::Shape shape = harness::exampleShape({spec.example});
  TileGrid grid{shape.qLen, shape.kvLen};
  std::string word;
  char times = 0;
  std::istringstream(variant.schedule) >> word >> grid.tileRows >> times >> grid.tileColumns;
  if (word != "tile" || grid.tileRows <= 0 || grid.tileColumns <= 0)
    throw Error(Error::Kind::Internal, "no tile size in the schedule '" + variant.schedule + "'");
  return grid;
}

Picture draw(const Spec &spec, const Variant &variant) {
  constexpr int64_t maxRows = 64, maxColumns = 96;
  Picture picture{gridOf(spec, variant)};
  TileGrid &grid = picture.grid;
  while (grid.qLen > maxRows * grid.tileRows || grid.kvLen > maxColumns * grid.tileColumns) {
    grid.qLen = (grid.qLen + 1) / 2;
    grid.kvLen = (grid.kvLen + 1) / 2;
    picture.shortened = true;
  }
  for (const std::vector<TileClass> &tiles : classifyTiles(spec, grid)) {
    std::string &row = picture.rows.emplace_back();
    for (TileClass tile : tiles)
      row += tile == TileClass::Empty ? '.' : tile == TileClass::Full ? '#' : '+';
    picture.empty += std::ranges::count(row, '.');
    picture.partial += std::ranges::count(row, '+');
    picture.full += std::ranges::count(row, '#');
  }
  return picture;
}

template <class T> Json orNull(const std::optional<T> &value) {
  return value ? Json(*value) : Json();
}

Json toJson(const ModReport &mod) {
  Json loads = Json::array();
  for (const LoadReport &load : mod.loads)
    loads.push_back({{"tensor", load.tensor},
                     {"kind", load.kind},
                     {"width", orNull(load.width)},
                     {"aligned_width", orNull(load.alignedWidth)},
                     {"varies", load.varies},
                     {"reason", load.reason},
                     {"line", load.line},
                     {"column", load.column}});
  return {{"width", mod.width}, {"loads", loads}};
}

/// A guard's formula, and its comment.
std::pair<std::string, std::string> partsOf(const Formula &guard) {
  const size_t mark = guard.find(" # ");
  return {guard.substr(0, mark), mark == Formula::npos ? "" : guard.substr(mark + 3)};
}

Json toJson(const Variant &variant) {
  Json kernels = Json::array();
  for (const Kernel &kernel : variant.kernels) {
    bool assembled = kernel.registers > 0;
    kernels.push_back({{"name", kernel.name},
                       {"threads", kernel.threads},
                       {"registers", assembled ? Json(kernel.registers) : Json()},
                       {"spill_bytes", assembled ? Json(kernel.spillBytes) : Json()},
                       {"serialised", assembled ? Json(kernel.serialised) : Json()},
                       {"shared_bytes", kernel.sharedBytes}});
  }
  return {{"name", variant.name},
          {"schedule", variant.schedule},
          {"guard", partsOf(variant.guard).first},
          {"when", partsOf(variant.guard).second},
          {"kernels", kernels}};
}

Json toJson(const Picture &picture) {
  return {{"q_len", picture.grid.qLen},    {"kv_len", picture.grid.kvLen},
          {"rows", picture.grid.tileRows}, {"columns", picture.grid.tileColumns},
          {"full", picture.full},          {"partial", picture.partial},
          {"empty", picture.empty},        {"picture", picture.rows}};
}

Json toJson(const Explanation &explanation) {
  Json json = {{"op", explanation.spec.op->name}, {"target", explanation.artifact->target}};
  if (!explanation.tuning.empty())
    json["tuning"] = explanation.tuning;
  for (const ModReport &mod : explanation.mods)
    json[std::string(mod.key)] = toJson(mod);
  if (explanation.picture)
    json["tiles"] = toJson(*explanation.picture);
  for (const Variant &variant : explanation.artifact->variants)
    json["variants"].push_back(toJson(variant));
  return json;
}

void print(const ModReport &mod, const std::string &text) {
  if (text.empty())
    return;
  std::cout << '\n' << mod.key << ": " << text << "\n  width " << mod.width << '\n';
  for (const LoadReport &load : mod.loads) {
    std::cout << "  " << load.line << ':' << load.column << ' ' << load.tensor << ": " << load.kind;
    if (load.width)
      std::cout << ", width " << *load.width;
    if (load.alignedWidth)
      std::cout << " (contiguous at width " << *load.alignedWidth << " when aligned)";
    std::cout << "; varies with " << (load.varies.empty() ? "nothing" : join(load.varies))
              << "\n      " << load.reason << '\n';
  }
}

void print(const Picture &picture) {
  const TileGrid &grid = picture.grid;
  std::cout << "\nmask tiles of " << grid.tileRows << 'x' << grid.tileColumns << ", for q_len "
            << grid.qLen << " (down) and kv_len " << grid.kvLen << " (across)"
            << (picture.shortened ? ", the example shortened to fit" : "") << '\n';
  for (const std::string &row : picture.rows)
    std::cout << "  " << row << '\n';
  std::cout << "  " << picture.full << " full (#), " << picture.partial
            << " partial or decided by a tensor (+), " << picture.empty << " empty (.)\n";
}

void print(const Variant &variant) {
  std::cout << "\nvariant " << variant.name << ": " << variant.schedule << '\n';
  if (const std::string when = partsOf(variant.guard).second; !when.empty())
    std::cout << "  when " << when << '\n';
  for (const Kernel &kernel : variant.kernels) {
    std::cout << "  kernel " << kernel.name << ": ";
    if (kernel.format == CodeFormat::HostObject) {
      std::cout << kernel.sharedBytes << " bytes of scratch a thread\n";
      continue;
    }
    std::cout << kernel.threads << " threads, ";
    if (kernel.registers > 0)
      std::cout << kernel.registers << " registers, " << kernel.spillBytes << " bytes spilled, "
                << (kernel.serialised ? "matmuls serialised, " : "");
    else
      std::cout << "registers unknown without ptxas, ";
    std::cout << kernel.sharedBytes << " bytes of shared memory\n";
  }
}

void print(const Explanation &explanation) {
  const Spec &spec = explanation.spec;
  std::cout << spec.origin << ": " << spec.op->name;
  if (spec.values.contains(key::dtype.name))
    std::cout << ", " << nameOf(spec[key::dtype]);
  if (spec.op->describe)
    std::cout << spec.op->describe(spec);
  if (spec[key::headDim] > 0)
    std::cout << ", head_dim " << spec[key::headDim];
  if (spec[key::layout] == Layout::Packed)
    std::cout << ", packed";
  if (spec[key::pageSize])
    std::cout << ", pages of " << *spec[key::pageSize];
  if (spec[key::kvDType] == DType::F8E4M3)
    std::cout << (isFp8(spec) ? ", e4m3 Q, K and V" : ", e4m3 cache");
  std::cout << ", for " << explanation.artifact->target << '\n';
  if (!explanation.tuning.empty())
    std::cout << "stored tuning: " << describeTuning(explanation.tuning) << '\n';
  for (size_t i = 0; i < explanation.mods.size(); ++i)
    print(explanation.mods[i], spec.textOf(spec.op->mods->forms[i]));
  if (explanation.picture)
    print(*explanation.picture);
  for (const Variant &variant : explanation.artifact->variants)
    print(variant);
}

} // namespace

int explainCommand(const ExplainFlags &flags) {
  Spec spec = readSpec(flags.spec).spec;
  Tuning tuning;
  Cache::Entry artifact = compileCached(spec, compileOptionsOf(flags), Cache::global(), &tuning);
  Explanation explanation{spec, artifact, tuning, explainLanes(spec)};
  if (spec.op->mods && std::ranges::any_of(spec.op->mods->forms, &lw::ModForm::isMask))
    explanation.picture = draw(spec, artifact->variants.back());
  if (flags.json)
    std::cout << toJson(explanation).dump(2) << '\n';
  else
    print(explanation);
  return exitDone;
}

} // namespace lanewise::cli
