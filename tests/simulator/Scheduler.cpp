#include "tests/simulator/Scheduler.h"

#include <algorithm>
#include <list>
#include <numeric>
#include <random>
#include <set>

namespace lanewise::simulator {
namespace {

/// Instructions of one warp or another, after which a block is taken to loop for ever.
constexpr int64_t instructionLimit = int64_t{1} << 26;
/// The order of warps is reversed this often, so that one that never waits starves no other.
constexpr int64_t fairSlice = int64_t{1} << 18;

class RunningBlock {
public:
  RunningBlock(const Program &program, const Grid &grid, int index, unsigned seed)
      : code(program.instructions), block{grid, index, SharedMemory(grid.sharedBytes)},
        order(Order((seed + index) % 3)), random(seed + index) {
    const int lanes = program.set.lanes;
    for (int first = 0; first < grid.threads; first += lanes) {
      Warp warp{block, first / lanes, lanes, lowBits(std::min(lanes, grid.threads - first))};
      warp.registers.resize(size_t(program.registers) * lanes);
      for (size_t i = 0; i < grid.arguments.size(); ++i)
        std::fill_n(&warp.registers[i * lanes], lanes,
                    grid.arguments[i] & lowBits(program.body.arguments[i].type.bits));
      block.warps.push_back(std::move(warp));
    }
    block.units = program.set.makeUnits(block);
    for (Warp &warp : block.warps)
      live.push_back(&warp);
    if (order == Order::LastAhead)
      std::ranges::reverse(live);
  }

  enum class Outcome { Ran, Ended, AwaitsOthers };

  /// Runs one warp until it may have woken another. Unless `othersMayAct`, a block that can only
  /// wait for them is deadlocked.
  Outcome step(bool othersMayAct) {
    block.awaitsOthers = false;
    if (order == Order::Random && random() % 8 == 0)
      std::ranges::shuffle(live, random);
    if (executed >= sliceEnd) {
      std::ranges::reverse(live);
      sliceEnd += fairSlice;
    }
    if (std::ranges::none_of(live, [&](Warp *warp) { return run(*warp); })) {
      if (block.awaitsOthers && othersMayAct)
        return Outcome::AwaitsOthers;
      reportDeadlock();
    }
    std::erase_if(live, [](const Warp *warp) { return warp->ended; });
    if (live.empty())
      block.units->finish();
    return live.empty() ? Outcome::Ended : Outcome::Ran;
  }

private:
  enum class Order { FirstAhead, LastAhead, Random };

  static std::string placeOf(const Warp &warp) {
    return join("line ", warp.current->op->line, " (", warp.current->op->name, ")");
  }

  Step execute(Warp &warp) {
    warp.current = &code[warp.next++];
    for (const int operand : warp.current->settled)
      if ((warp.registers[operand * warp.lanes + std::countr_zero(warp.active)] & promise) != 0)
        fault("missing wait: uses the result of a matmul that no wait has passed on");
    const Step step = warp.current->run(warp);
    if (step == Step::Blocked)
      --warp.next;
    else if (++executed > instructionLimit)
      fault("endless loop: the block has run ", instructionLimit, " instructions");
    return step;
  }

  /// Returns whether the warp got anywhere.
  bool run(Warp &warp) {
    const int64_t before = executed;
    block.grid.memory.early = block.early;
    block.shared.warp = warp.index;
    try {
      for (Step last = Step::Next; last == Step::Next && warp.next < code.size();)
        last = execute(warp);
    } catch (const Error &error) {
      fault("block ", block.index, ", warp ", warp.index, ", ", placeOf(warp), ": ", error.what());
    }
    warp.ended = warp.next == code.size();
    return executed > before || warp.ended;
  }

  [[noreturn]] void reportDeadlock() {
    std::map<std::string, std::string> warpsByCause;
    for (Warp &warp : block.warps) {
      std::string cause = "ended";
      if (!warp.ended) {
        warp.waitsFor = &cause;
        run(warp);
        cause = join("at ", placeOf(warp), " waiting for ", cause);
      }
      warpsByCause[cause] += join(" ", warp.index);
    }
    std::string report;
    for (const auto &[cause, warps] : warpsByCause)
      report += join("\n  warps", warps, ": ", cause);
    fault("block ", block.index, ": deadlock", report);
  }

  const std::vector<Instruction> &code;
  Block block;
  Order order;
  std::minstd_rand random;
  std::vector<Warp *> live; ///< By priority.
  int64_t executed = 0, sliceEnd = fairSlice;
};

} // namespace

void runGrid(const Program &program, const Grid &grid, int cores, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<int> waiting(grid.blocks);
  std::iota(waiting.begin(), waiting.end(), 0);
  std::ranges::shuffle(waiting, random);

  grid.memory.beginKernel();
  std::list<RunningBlock> resident;
  std::set<const RunningBlock *> stalled; // Since any block last ran.
  while (!waiting.empty() || !resident.empty()) {
    for (; !waiting.empty() && std::ssize(resident) < cores; waiting.pop_back())
      resident.emplace_back(program, grid, waiting.back(), seed);
    const auto chosen = std::next(resident.begin(), int(random() % resident.size()));
    for (unsigned steps = 1 + random() % 256; steps > 0; --steps) {
      stalled.insert(&*chosen);
      const RunningBlock::Outcome outcome = chosen->step(stalled.size() < resident.size());
      if (outcome == RunningBlock::Outcome::AwaitsOthers)
        break;
      stalled.clear();
      if (outcome == RunningBlock::Outcome::Ended) {
        resident.erase(chosen);
        break;
      }
    }
  }
}

} // namespace lanewise::simulator
