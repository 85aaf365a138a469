#include "templates/SparseMla/Cuts.h"

#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Planning/Planner.h"

namespace lanewise {
namespace {

Val wordAddress(KernelBuilder &k, const Cuts &cuts, const Val &core, int word) {
  return k.wideArgument(cuts.address) + (core * Cuts::recordBytes).u64() + 4 * word;
}

/// How many queries a gang takes at once, and how many of each one's query blocks.
struct Gang {
  Gang(KernelBuilder &k, const Reach &reach, const Val &cores) {
    const auto suits = [&](const Val &size) {
      return k.flag(k.target.lanes > 1) & (size <= lw::maxGang) & (cores % size <= cores / 32);
    };
    const Val headBlocks = clamp(k.intArgument(reach.headBlocks()), 1, lw::maxGang + 1);
    blocks = select(suits(headBlocks), headBlocks, 1);
    const Val all =
        clamp(k.intArgument(reach.packedQueries ? "1" : reach.tokens), 1, lw::maxGang + 1);
    queries = select(suits(headBlocks * all) & (blocks == headBlocks), all, 1);
  }

  Val size() const { return queries * blocks; }

  Val queries, blocks;
};

void write(KernelBuilder &k, const Cuts &cuts, const Gang &gang, const Val &core,
           Cuts::Record record) {
  record[lw::CutBatch] = select(core == 0, 0, record[lw::CutBatch]);
  record[lw::CutParts] = select(core == 0, gang.size() - 1, record[lw::CutParts]);
  for (int word = 0; word < lw::CutWords; ++word)
    k.write(wordAddress(k, cuts, core, word), record[word]);
}

/// One thread's arithmetic is slow on a GPU, so a decode step should give each only a token or two.
int threadsOf(const Target &target) { return target.lanes == 1 ? 1 : 8 * target.lanes; }

/// The sum of the earlier threads' costs, and of all.
std::pair<Val, Val> addUp(KernelBuilder &k, const Val &cost) {
  Var inWarp = k.i64(0);
  Val before = numberLanes(k, cost, inWarp);
  const int warps = threadsOf(k.target) / k.target.lanes;
  if (warps == 1)
    return {before, inWarp};
  Val total = k.i64(0);
  auto poll = k.make<tile::PollOp>(llvm::SmallVector<mlir::Type>(warps, cost.type()), inWarp);
  for (auto [warp, sum] : llvm::enumerate(k.wrapAll(poll.getResults()))) {
    before = before + select(k.threadId() / k.target.lanes > warp, sum, 0);
    total = total + sum;
  }
  return {before, total};
}

/// A thread's run of the query tokens, of which `together` count as one. Long and short sequences
/// then take the threads equally long. Where there are threads to spare, a team of them has each
/// token, and takes its cuts in turn.
class TokenRun {
public:
  TokenRun(KernelBuilder &k, const Reach &reach, const Val &together)
      : k(k), reach(reach), together(together), batches(k.intArgument(reach.batches)) {
    const Val tokens = k.intArgument(reach.tokens) / together;
    all = reach.packedQueries ? clamp(offsetOf(batches), 0, tokens) : batches * tokens;
    const Val share = ceilDiv(all, threadsOf(k.target));
    team = max(threadsOf(k.target) / max(all, 1), 1);
    member = k.threadId() % team;
    begin = min(k.threadId() / team * share, all);
    end = min(begin + share, all);
    firstBatch = reach.packedQueries ? batchOf(begin) : begin / max(tokens, 1);
  }

  /// `body` takes the sequence, the query, and its key blocks.
  void forEach(llvm::function_ref<void(const Val &, const Val &, const Val &)> body) const {
    Var batch = firstBatch;
    Var going = begin < end;
    k.loop([&] { return going & (batch < batches); },
           [&] {
             const MlaSequence sequence = reach.at(k, batch);
             const Val rows = sequence.qRows / together;
             const Val start = reach.packedQueries ? sequence.qStart : batch * rows;
             k.forRange(max(begin - start, 0), min(end - start, rows), 1, [&](Val q) {
               Var most = k.i32(0);
               k.forRange(q * together, (q + 1) * together, 1, [&](const Val &each) {
                 const PerSource<Visible> seen = reach.visible(k, sequence, each);
                 most = max(most, seen[0].blocks() + seen[1].blocks());
               });
               body(sequence.batch, q, most);
             });
             going = start + rows < end;
             batch = batch + 1;
           });
  }

  Val all, team, member;

private:
  Val offsetOf(const Val &batch) const {
    return k.read(entryAddress(k, "cu_seqlens_q", batch), k.getI32Type());
  }

  Val batchOf(const Val &token) const {
    return lastReached(k, batches, [&](const Val &batch) { return offsetOf(batch) <= token; });
  }

  KernelBuilder &k;
  const Reach &reach;
  Val together, batches, begin, end, firstBatch;
};

/// A cut costs a second load of the queries, partial results and their merge. So where the blocks
/// may all be equal, a core takes a little more than its share if that leaves them whole.
Val quotaOf(const Val &total, const Val &blocks, const Val &cores) {
  const Val each = total / max(blocks, 1), whole = ceilDiv(blocks, cores) * each;
  const Val pays = (each * blocks == total) & (whole <= total / cores + 1);
  return max(select(pays, whole, ceilDiv(total, cores)), 1);
}

} // namespace

void Cuts::buildKernel(mlir::ModuleOp variant, const Reach &reach, const Formula &wanted,
                       const Target &target) const {
  KernelBuilder k(variant, "plan_mla", target, threadsOf(target), wanted);
  k.make<tile::AllowNextOp>();
  const Gang gang(k, reach, k.intArgument(cores));
  const TokenRun run(k, reach, gang.queries);
  const Val headBlocks = k.intArgument(reach.headBlocks()) / gang.blocks;
  const Val zero = k.i32(0);

  Var own = k.i64(0);
  run.forEach([&](Val, Val, Val keys) { own = own + (keys + 1).u64() * headBlocks.u64(); });
  const auto [before, total] = addUp(k, select(run.member == run.team - 1, own, 0));
  const Val quota =
      quotaOf(total, run.all.u64() * headBlocks.u64(), (k.intArgument(cores) / gang.size()).u64());
  const Val step = min(quota, 1 << 30).i32(); // The same wherever a block has two cuts.

  Var core = ceilDiv(before, quota).i32() + run.member;
  Var ahead = core.u64() * quota - before; // From the present query block to the next cut.
  run.forEach([&](Val batch, Val q, Val keys) {
    k.forRange(zero, headBlocks, 1, [&](Val headBlock) {
      k.loop([&] { return ahead <= keys.u64(); },
             [&] {
               Record record = {batch, q * headBlocks + headBlock, max(ahead.i32() - 1, 0)};
               const Val inside = record[lw::CutKeys] > 0;
               const Val earlier = max(ahead.i32() - 2, 0) / step;
               record[lw::CutFirst] = select(inside, core - earlier - 1, 0);
               record[lw::CutParts] = select(inside, earlier + (keys - ahead.i32()) / step + 2, 0);
               write(k, *this, gang, core, record);
               core = core + run.team;
               ahead = ahead + quota * run.team.u64();
             });
      ahead = ahead - (keys + 1).u64();
    });
  });
  k.forRange(ceilDiv(total, quota).i32() + k.threadId(), k.intArgument(cores) + 1,
             threadsOf(target), [&](Val idle) {
               write(k, *this, gang, idle, {k.intArgument(reach.batches), zero, zero, zero, zero});
             });
}

Val Cuts::gang(KernelBuilder &k) const {
  const Val others = k.fetch(wordAddress(k, *this, k.i32(0), lw::CutParts), k.getI32Type());
  return clamp(others, 0, min(k.intArgument(cores), lw::maxGang) - 1) + 1;
}

Cuts::Record Cuts::read(KernelBuilder &k, const Reach &reach, const Val &index,
                        const Val &gang) const {
  Record record;
  for (int word = 0; word < lw::CutWords; ++word)
    record[word] = k.fetch(wordAddress(k, *this, index, word), k.getI32Type());
  const Val count = k.intArgument(cores) / gang;
  const Val batches = k.intArgument(reach.batches);
  // A plan for fewer sequences than there are leaves the rest to the last core.
  const Val last = index >= count;
  record[lw::CutBatch] = select(last, batches, clamp(record[lw::CutBatch], 0, batches));
  record[lw::CutBlock] = clamp(record[lw::CutBlock], 0, lw::maxRows);
  record[lw::CutKeys] = clamp(record[lw::CutKeys], 0, allKeys);
  record[lw::CutFirst] = clamp(record[lw::CutFirst], 0, max(index - 1, 0));
  record[lw::CutParts] = min(record[lw::CutParts], count - record[lw::CutFirst]);
  return record;
}

} // namespace lanewise
