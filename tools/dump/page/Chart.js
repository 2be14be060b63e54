// Streams and memory on one canvas. Work that is thinner than a pixel is blended into its column.

const GUTTER = 96, LOOP_HEIGHT = 24, AXIS_HEIGHT = 20, TITLE_HEIGHT = 24, MEMORY_HEIGHT = 190;
const INK = "#1c2433", MUTED = "#626d80", RULE = "#e2e6ed", TRACK = "#f4f6f9", ALERT = "#c8322c";
const SHORTEST_VIEW = 1000;

const channelsOf = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
const OP_CHANNELS = Object.fromEntries(Object.entries(OP_COLORS).map(([group, c]) => [group, channelsOf(c)]));

/** The least of 1, 2 and 5 times a power of ten that is no less than `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

class Chart {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.from = 0;
    this.to = axisLength;
    this.selected = null;

    let top = LOOP_HEIGHT + AXIS_HEIGHT;
    this.titles = [];
    this.lanes = lanesByTimeline.flatMap((lanes, timeline) => {
      this.titles.push({ text: `Streams, ${view.timelines[timeline].title}`, top });
      top += TITLE_HEIGHT;
      return lanes.map((lane) => {
        const placed = { ...lane, top, height: lane.thin ? 10 : 32 };
        top += placed.height + 4;
        return placed;
      });
    });
    this.titles.push({ text: "Device memory, as planned", top });
    this.memoryTop = top + TITLE_HEIGHT;
    this.bottom = this.memoryTop + MEMORY_HEIGHT;
    canvas.style.height = `${this.bottom + 8}px`;
  }

  get width() { return Math.max(this.canvas.clientWidth - GUTTER, 1); }
  xOf(time) { return GUTTER + (time - this.from) / (this.to - this.from) * this.plotWidth; }
  timeAt(x) { return this.from + (x - GUTTER) / this.width * (this.to - this.from); }

  show(from, length) {
    length = Math.min(Math.max(length, SHORTEST_VIEW), axisLength);
    this.from = Math.min(Math.max(from, 0), axisLength - length);
    this.to = this.from + length;
    this.frame ??= requestAnimationFrame(() => { this.frame = null; this.draw(); });
  }

  /** Scales the view's length by `factor`, keeping the time `fixed` in its place. */
  zoom(factor, fixed = (this.from + this.to) / 2) {
    const length = this.to - this.from;
    factor = Math.max(factor, SHORTEST_VIEW / length);
    this.show(fixed - (fixed - this.from) * factor, length * factor);
  }

  pan(pixels) { this.show(this.timeAt(GUTTER + pixels), this.to - this.from); }

  select(op) {
    this.selected = op;
    const start = Math.min(...op.slices.map((s) => s.start)), end = Math.max(...op.slices.map((s) => s.end));
    this.show(start - 3 * (end - start), 7 * (end - start));
  }

  /** The loop, slice or memory sample at a point of the canvas, allowing a pixel either side. */
  itemAt(x, y) {
    if (x < GUTTER) return {};
    const find = (slices) => [0, 1].map((slack) => {
      const slice = slices[firstEndingAfter(slices, this.timeAt(x - slack))];
      return slice?.start <= this.timeAt(x + slack) ? slice : undefined;
    }).find(Boolean);
    if (y < LOOP_HEIGHT) return { loop: find(loops) };
    if (y >= this.memoryTop) return { sample: find(memorySamples) };
    const lane = this.lanes.find(({ top, height }) => y >= top && y < top + height);
    return { slice: lane && find(lane.slices) };
  }

  *visible(slices) {
    for (let index = firstEndingAfter(slices, this.from); slices[index]?.start < this.to; index++) {
      const slice = slices[index];
      yield [slice, Math.max(this.xOf(slice.start), GUTTER), this.xOf(Math.min(slice.end, this.to))];
    }
  }

  draw() {
    this.plotWidth = this.width;
    this.scale = devicePixelRatio;
    this.columns = Math.ceil(this.plotWidth * this.scale);
    this.canvas.width = Math.round(this.canvas.clientWidth * this.scale);
    this.canvas.height = Math.round(this.canvas.clientHeight * this.scale);
    this.context.scale(this.scale, this.scale);
    this.context.imageSmoothingEnabled = false;
    this.context.textBaseline = "middle";
    for (const lane of this.lanes) this.drawLane(lane);
    this.drawMemory();
    for (const [loop, left, right] of this.visible(loops)) this.drawLoop(loop, left, right);
    for (const { text, top } of this.titles) this.write(text, GUTTER + 4, top + 13, { color: INK, bold: true });
  }

  fill(color, x, y, width, height) {
    this.context.fillStyle = color;
    this.context.fillRect(x, y, width, height);
  }

  /** Writes the first of `choices` that fits in `room`, if any does. */
  write(choices, x, y, { color = MUTED, align = "left", bold = false, room = Infinity } = {}) {
    Object.assign(this.context, {
      fillStyle: color, textAlign: align, font: `${bold ? 600 : 400} 12px system-ui, sans-serif`,
    });
    const text = [choices].flat().find((choice) => this.context.measureText(choice).width <= room);
    if (text) this.context.fillText(text, x, y);
  }

  drawLoop(loop, left, right) {
    const count = `× ${formatCount(loop.trips)}`, repeats = loop.trips > 1;
    this.fill(repeats ? "#d7e3fa" : "#e9edf3", left, 0, Math.max(right - left - 1, 1), LOOP_HEIGHT - 2);
    const name = repeats ? `${count}  ${loop.title}` : loop.title;
    const timed = `${name} · ${formatTime(loop.tripTimes[0])}${repeats ? " a trip" : ""}`;
    this.write([timed, name, repeats ? count : ""], left + 6, 12, { color: INK, bold: repeats, room: right - left - 10 });
    if (loop.start > this.from) this.fill("#1c243355", Math.round(left) - 1, 0, 1, this.bottom);

    const step = roundStep(90 * (this.to - this.from) / this.plotWidth);
    const first = Math.max(Math.ceil((this.from - loop.start) / step), 0);
    for (let tick = first, x; (x = this.xOf(loop.start + tick * step)) < right; tick++) {
      this.fill("#b7bfcc", Math.round(x), LOOP_HEIGHT + 2, 1, AXIS_HEIGHT - 6);
      this.write(formatTime(tick * step, 10), x + 4, LOOP_HEIGHT + 10, { room: right - x - 6 });
    }
  }

  drawLane({ name, slices, top, height }) {
    this.write(name, GUTTER - 10, top + height / 2, { align: "right" });
    this.fill(TRACK, GUTTER, top, this.plotWidth, height);
    const sums = new Float32Array(4 * this.columns), wide = [];
    for (const [slice, left, right] of this.visible(slices)) {
      const begin = (left - GUTTER) * this.scale, end = (right - GUTTER) * this.scale;
      for (let column = Math.floor(begin); column < end; column++) {
        const cover = Math.min(end, column + 1) - Math.max(begin, column);
        OP_CHANNELS[slice.group].forEach((channel, at) => { sums[4 * column + at] += cover * channel; });
        sums[4 * column + 3] += cover;
      }
      if (right - left > 5 || slice.op === this.selected) wide.push([slice, left, right]);
    }
    const row = new ImageData(this.columns, 1), strip = new OffscreenCanvas(this.columns, 1);
    sums.forEach((value, at) => { row.data[at] = at % 4 === 3 ? 255 * value : value / sums[at | 3]; });
    strip.getContext("2d").putImageData(row, 0, 0);
    this.context.drawImage(strip, GUTTER, top, this.columns / this.scale, height);

    for (const [{ op }, left, right] of wide) {
      if (!op) continue;
      this.fill("#ffffff90", right - 1, top, 1, height);
      if (right - left > 30)
        this.write([`${op.kind}  ${op.layer}`, op.kind], left + 5, top + height / 2, { color: "#fff", room: right - left - 9 });
      if (op === this.selected) {
        Object.assign(this.context, { strokeStyle: INK, lineWidth: 2 });
        this.context.strokeRect(left, top - 1, right - left, height + 2);
      }
    }
  }

  drawMemory() {
    // A limit far above the peak would flatten the stack, so it is then only named.
    const limit = dump.memory_limit_bytes, showsLimit = limit <= 3 * dump.device_bytes;
    const most = 1.1 * Math.max(dump.device_bytes, showsLimit ? limit : 0, 1);
    const yOf = (bytes) => this.bottom - bytes / most * MEMORY_HEIGHT;
    const unit = 1024 ** Math.floor(Math.log2(most) / 10), step = unit * roundStep(most / unit / 5);
    for (let bytes = 0; bytes <= most; bytes += step) {
      this.fill(RULE, GUTTER, Math.round(yOf(bytes)), this.plotWidth, 1);
      this.write(formatBytes(bytes), GUTTER - 10, yOf(bytes), { align: "right" });
    }

    // A column shows its fullest sample, so that no peak is lost.
    const fullest = new Array(this.columns);
    for (const [sample, left, right] of this.visible(memorySamples))
      for (let column = Math.floor((left - GUTTER) * this.scale); column < (right - GUTTER) * this.scale; column++)
        if (sample.total > (fullest[column]?.total ?? -1)) fullest[column] = sample;
    fullest.forEach(({ live }, column) => {
      const stacked = memoryOrder.map(({ kind }) => live[kind]);
      for (let top = sum(stacked); stacked.length; top -= stacked.pop())
        this.fill(memoryOrder[stacked.length - 1].color, GUTTER + column / this.scale, yOf(top), 1 / this.scale,
                  this.bottom - yOf(top));
    });

    if (limit === 0) return;
    const y = showsLimit ? Math.round(yOf(limit)) : this.memoryTop;
    if (showsLimit) for (let x = 0; x < this.plotWidth; x += 10) this.fill(ALERT, GUTTER + x, y, 6, 1);
    this.write(`limit ${formatBytes(limit)}${showsLimit ? "" : ", above the chart"}`, GUTTER + this.plotWidth - 6, y - 9,
               { color: ALERT, align: "right" });
  }
}
