// The plan's data, laid out for drawing. Times are nanoseconds on an axis that holds one trip of each loop.

const { dump, view } = JSON.parse(document.getElementById("data").textContent);

const OP_COLORS = {
  forward: "#3f7fdc", backward: "#24468f", update: "#7d8aa3",
  all_gather: "#1fa588", reduce_scatter: "#e9a23b", all_reduce: "#9560cf", all_to_all: "#d9659f",
  "host copy": "#8c6d46", "host work": "#5d8a3a", "compute waits": "#e0443e",
};
/** On other kinds of stream an op takes the colour of its phase. */
const STREAM_GROUPS = { CopiesIn: "host copy", CopiesOut: "host copy", Host: "host work" };
const MEMORY_COLORS = [
  "#35507f", "#5f83bd", "#a3bde3", "#e9a23b", "#1fa588", "#9fd8c4", "#b99adf", "#c3c9d4", "#d9659f", "#8c6d46",
];
const memoryColor = (kind) => MEMORY_COLORS[kind % MEMORY_COLORS.length];
const sum = (values) => values.reduce((total, value) => total + value, 0);
const formatCount = (count) => count.toLocaleString("en-US");

function formatAmount(value, base, units, digits) {
  let unit = 0;
  for (; value >= base && unit + 1 < units.length; unit++) value /= base;
  return `${Number(value.toPrecision(digits))} ${units[unit]}`;
}
const formatTime = (time, digits = 4) => time ? formatAmount(time, 1000, ["ns", "µs", "ms", "s"], digits) : "0";
const formatBytes = (bytes) => formatAmount(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"], 4);

/** Each op has a slice in every timeline. A loop is as wide as its longest trip in any. */
function layOutLoops() {
  // A collective of no parameter goes by the name of its activation.
  const uses = dump.collectives.map((use, index) => ({
    ...use, tensors: use.activation ? [use.activation] : use.tensors, axes: view.collectiveAxes[index],
  })).values();
  let start = 0;
  return view.loops.map(({ title, trips, ops }, index) => {
    const timings = view.timelines.map((timeline) => timeline.loops[index]);
    const tripTimes = timings.map((timing) => timing.trip);
    const loop = { title, trips, tripTimes, start, end: start + Math.max(...tripTimes) };
    loop.ops = ops.map(([stream, kind, phase, layer, detail, live], position) => {
      const communicates = /^(All|ReduceScatter|Exchange)/.test(kind);
      const op = { loop, stream, kind, phase, layer, detail, live, use: communicates && uses.next().value };
      const group = op.use ? op.use.kind : STREAM_GROUPS[view.streams[stream].kind] ?? phase;
      op.slices = timings.map((timing) => {
        const [offset, duration] = timing.ops[position];
        return { op, group, start: start + offset, end: start + offset + duration };
      });
      return op;
    });
    start = loop.end;
    return loop;
  });
}

const loops = layOutLoops();
const allOps = loops.flatMap((loop) => loop.ops);
const axisLength = Math.max(loops.at(-1)?.end ?? 0, 1);

/** The stretches of a trip in which stream 0 runs nothing. */
function waitsOf(loop, timeline) {
  const end = loop.start + loop.tripTimes[timeline];
  const busy = loop.ops.filter((op) => op.stream === 0).map((op) => op.slices[timeline]);
  return [...busy, { start: end }]
    .map((next, index) => ({ group: "compute waits", start: busy[index - 1]?.end ?? loop.start, end: next.start }))
    .filter((wait) => wait.end - wait.start > 1); // times are rounded
}

/** For each timeline, its lanes: slices in order of time. */
const lanesByTimeline = view.timelines.map((_, timeline) => {
  const lanes = view.streams.map(({ name }, stream) => ({
    name, slices: allOps.filter((op) => op.stream === stream).map((op) => op.slices[timeline]),
  }));
  lanes.splice(1, 0, { name: "waits", thin: true, slices: loops.flatMap((loop) => waitsOf(loop, timeline)) });
  return lanes;
});

/** What is alive for an op is held from the end of the op before, while compute waits for it. */
const memorySamples = allOps.filter((op) => op.live.length).map((op, index, ops) => ({
  start: ops[index - 1]?.slices[0].end ?? 0,
  end: index + 1 < ops.length ? op.slices[0].end : axisLength,
  live: op.live,
  total: sum(op.live),
}));

/** Kinds that vary least lie lowest, so that the stack has a level floor. */
const memoryOrder = view.memoryKinds
  .map((name, kind) => {
    const bytes = memorySamples.map((sample) => sample.live[kind]);
    const most = bytes.reduce((a, b) => Math.max(a, b), 0);
    return { name, kind, most, swing: most - bytes.reduce((a, b) => Math.min(a, b), most) };
  })
  .filter(({ most }) => most > 0)
  .sort((a, b) => a.swing - b.swing)
  .map((layer, position) => ({ ...layer, color: memoryColor(position) }));

/** The index of the first of `slices` that ends after `time`. */
function firstEndingAfter(slices, time) {
  let low = 0, high = slices.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (slices[middle].end > time) high = middle;
    else low = middle + 1;
  }
  return low;
}
