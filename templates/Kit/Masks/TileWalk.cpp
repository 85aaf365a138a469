#include "templates/Kit/Masks/TileWalk.h"

#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Masks/TileJudge.h"

namespace lanewise {

class TileWalk::Search {
public:
  virtual ~Search() = default;
  virtual Val hasNext() const = 0;
  virtual KvTile next() = 0;
};

namespace {

/// For a mask that arithmetic alone judges, or for none. Backwards, it walks the keys' mirror
/// image.
class Gallop final : public TileWalk::Search {
public:
  Gallop(KernelBuilder &k, std::unique_ptr<TileJudge> judge, const Work &work, int cols,
         bool backwards)
      : k(k), judge(std::move(judge)), work(work), cols(cols), backwards(backwards),
        upcoming(firstLiveFrom(work.kvBegin)) {}

  Val hasNext() const override { return upcoming < work.kvEnd; }

  KvTile next() override {
    const auto [begin, end] = keysAt(upcoming, k.i32(cols));
    upcoming = firstLiveFrom(upcoming + cols);
    const Val kept = judge ? judge->over(begin, end, k.flag(false)).all : k.flag(true);
    return {begin, kept & (end <= work.kvEnd), hasNext()};
  }

private:
  std::pair<Val, Val> keysAt(const Val &at, const Val &span) const {
    if (!backwards)
      return {at, at + span};
    const Val end = 2 * work.kvBegin + ceilDiv(work.kvEnd - work.kvBegin, cols) * cols - at;
    return {max(end - span, work.kvBegin), end};
  }

  /// Skips ever longer empty spans, then bisects the first that may not be empty, so a gap costs
  /// the logarithm of its length.
  Val firstLiveFrom(const Val &from) const {
    if (!judge)
      return from;
    Var at = from;
    Var span = k.i32(cols);
    Var bisecting = k.flag(false);
    Var found = k.flag(false);
    k.loop([&] { return (at < work.kvEnd) & !found; },
           [&] {
             const auto [begin, end] = keysAt(at, span);
             const Val live = judge->over(begin, end, k.flag(true)).any;
             found = live & (span == cols);
             at = select(live, at, at + span);
             bisecting = bisecting | live;
             const Val longer = select(span <= lw::maxExtent / 4, span * 4, span);
             span = select(bisecting, max(span / 2, cols), longer);
           });
    return at;
  }

  KernelBuilder &k;
  std::unique_ptr<TileJudge> judge;
  Work work;
  int cols;
  bool backwards;
  Var upcoming;
};

/// For a mask whose judge reads memory. Each lane judges a tile, or a whole group of tiles, so that
/// many share the wait for one read.
///
/// A live tile is held as a mark: twice its first key, plus 1 unless it is full.
class Sweep final : public TileWalk::Search {
public:
  Sweep(KernelBuilder &k, std::unique_ptr<TileJudge> judge, const Work &work, int cols)
      : k(k), judge(std::move(judge)), work(work), cols(cols), judged(work.kvBegin),
        own(k.i32(none)), upcoming(k.i32(none)) {}

  Val hasNext() const override { return upcoming != none; }

  KvTile next() override {
    const Val mark = upcoming;
    upcoming = acrossLanes(k, select(own > mark, own, none), min);
    sweep();
    return {mark >> 1, (mark & 1) == 0, hasNext()};
  }

  /// Judges further keys until a tile is upcoming, or none is left.
  void sweep() {
    Var groups = isFarFromEnd();
    k.loop([&] { return (upcoming == none) & (judged < work.kvEnd); },
           [&] { upcoming = step(groups); });
  }

  void forEachRun(llvm::function_ref<void(const KvTile &, const Val &)> body) {
    Var groups = isFarFromEnd();
    k.loop([&] { return judged < work.kvEnd; },
           [&] {
             k.when(step(groups) != none, [&] { body({own >> 1, (own & 1) == 0}, own != none); });
           });
  }

private:
  static constexpr int none = std::numeric_limits<int32_t>::max();

  int groupKeys() const { return groupTiles(k.target) * cols; }
  Val isFarFromEnd() const { return work.kvEnd - judged > 2 * groupKeys(); }

  /// The first key of the group that is `ahead` groups after the one that holds `judged`.
  Val groupStart(const Val &ahead) const {
    const Val origin = judge->aids().summaries ? k.i32(0) : work.kvBegin;
    return origin + ((judged - origin) / groupKeys() + ahead) * groupKeys();
  }

  Val markOfThisLane(const Val &groups) const {
    const Val lane = laneId(k);
    const Val begin = select(groups, max(groupStart(lane), judged), judged + lane * cols);
    const Val end = select(groups, groupStart(lane + 1), begin + cols);
    Var mark = k.i32(none);
    k.when(begin < work.kvEnd, [&] {
      const Verdict verdict = judge->over(begin, end, groups);
      const Val full = verdict.all & (end <= work.kvEnd);
      mark = select(verdict.any, 2 * begin + select(full, 0, 1), none);
    });
    return mark;
  }

  /// Judges the next tiles, or `groups` of them. Gives the first live tile among those, or none.
  Val step(Var &groups) {
    const int lanes = k.target.lanes;
    own = markOfThisLane(groups);
    const Val first = acrossLanes(k, own, min), found = select(groups, none, first);
    const Val pastGaps = select(first == none, groupStart(k.i32(lanes)), first >> 1);
    judged = select(groups, pastGaps, judged + lanes * cols);
    groups = (first == none) & isFarFromEnd();
    return found;
  }

  KernelBuilder &k;
  std::unique_ptr<TileJudge> judge;
  Work work;
  int cols;
  Var judged; ///< The keys before this have been.
  Var own;    ///< The mark of the tile that this lane judged last.
  Var upcoming;
};

/// Through a strip's list, of which each lane holds an entry, and then through any tiles that it
/// has no room for.
class Listed final : public TileWalk::Search {
public:
  Listed(KernelBuilder &k, const TileList &list, const Work &work, const Val &firstKey, int cols)
      : k(k), list(list), work(work), cols(cols), header(list.header(k, work.strip)),
        // The pages of tiles that lie all behind the window may be gone.
        unlisted(max(header.resume, work.kvBegin + max(firstKey - work.kvBegin, 0) / cols * cols)),
        read(k.i32(0)), begin(k.i32(0)), code(k.i32(TileList::Empty)), lane(k.i32(noLane)) {
    refill();
  }

  Val hasNext() const override { return (lane != noLane) | (unlisted < work.kvEnd); }

  KvTile next() override {
    const Val listed = lane != noLane;
    const Val first = select(listed, clamp(k.shuffle(begin, lane), 0, work.kvEnd - 1), unlisted);
    const Val found = select(listed, k.shuffle(code, lane), int{TileList::NoSlot});
    unlisted = select(listed, unlisted, unlisted + cols);
    lane = firstLiveAfter(lane);
    refill();
    return {.begin = first, .full = found == int{TileList::Full}, .more = hasNext(), .slot = found};
  }

private:
  Val firstLiveAfter(const Val &other) const {
    return nextLane(k, code > int{TileList::Empty}, other);
  }

  void refill() {
    k.loop([&] { return (lane == noLane) & (read < header.count); },
           [&] {
             const Val index = read + laneId(k);
             const TileList::Entry entry = list.entry(k, work.strip, min(index, header.count - 1));
             begin = entry.begin;
             code = select(index < header.count, entry.code, int{TileList::Empty});
             read = read + k.target.lanes;
             lane = firstLiveAfter(k.i32(-1));
           });
  }

  KernelBuilder &k;
  TileList list;
  Work work;
  int cols;
  TileList::Header header;
  Var unlisted, read;
  Var begin, code; ///< This lane's entry.
  Var lane;        ///< The one whose entry is next.
};

} // namespace

TileWalk::TileWalk(KernelBuilder &k, lw::Attends op, const Work &work,
                   const TileSchedule &schedule) {
  if (schedule.listed) {
    search = std::make_unique<Listed>(k, *MaskAids(op, schedule, k.target).list, work,
                                      Operands(op, k.target).firstKey(k, work), schedule.cols);
    return;
  }
  std::unique_ptr<TileJudge> judge;
  if (!op.getBounds().empty())
    judge = std::make_unique<TileJudge>(k, op, work, schedule);
  if (!judge || !judge->aids().any()) {
    search =
        std::make_unique<Gallop>(k, std::move(judge), work, schedule.cols, schedule.backwards != 0);
    return;
  }
  auto sweep = std::make_unique<Sweep>(k, std::move(judge), work, schedule.cols);
  sweep->sweep();
  search = std::move(sweep);
}

void TileWalk::forEachRun(KernelBuilder &k, lw::Attends op, const Work &work,
                          const TileSchedule &schedule,
                          llvm::function_ref<void(const KvTile &, const Val &)> body) {
  Sweep(k, std::make_unique<TileJudge>(k, op, work, schedule), work, schedule.cols)
      .forEachRun(body);
}

TileWalk::~TileWalk() = default;

bool TileWalk::goesBackwards(lw::Attends op, const TileSchedule &schedule, const Target &target) {
  return schedule.backwards && !MaskAids(op, schedule, target).any();
}

Val TileWalk::hasNext() const { return search->hasNext(); }

KvTile TileWalk::next() { return search->next(); }

} // namespace lanewise
