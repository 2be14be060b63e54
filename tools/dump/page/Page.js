// Fills the page and handles input. The plan's strings reach the document only as text nodes.

const ROWS_AT_A_TIME = 100;
const find = (selector) => document.querySelector(selector);
const chart = new Chart(find("#chart"));
const hasProfile = view.timelines.length > 1;
const timelineNames = ["predicted", "measured"].slice(0, view.timelines.length);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function swatch(color, text) {
  return element("span", {}, element("i", { className: "swatch", style: `background: ${color}` }), text);
}

/** A column is its heading, its class, and a function from an item to its cell. */
function fillTable(table, columns, items, onClick) {
  const heading = element("tr", {}, ...columns.map(([text, className]) => element("th", { className }, text)));
  const rows = items.map((item) => element("tr", { onclick: () => onClick?.(item) },
    ...columns.map(([, className, cell]) => element("td", { className }, cell(item)))));
  table.replaceChildren(heading, ...rows);
}

function formatError(predicted, measured) {
  if (!measured) return "";
  return `${predicted >= measured ? "+" : ""}${(100 * (predicted / measured - 1)).toFixed(1)}%`;
}

function formatTensors(tensors, most) {
  const rest = tensors.length - most;
  return tensors.slice(0, most).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

function showFigures() {
  const figure = ({ label, value, note }) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, value), element("small", {}, note));
  const memory = { label: "device memory", value: formatBytes(dump.device_bytes), note: "a rank, as planned" };
  find("#job").append(...view.job.map(figure));
  find("#prediction").append(`Predicted for ${dump.hardware}, not measured`);
  find("#headlines").append(...[...view.headlines, memory].map(figure));
  find("#traffic").append(view.traffic);

  const groups = new Set(chart.lanes.flatMap((lane) => lane.slices).map((slice) => slice.group));
  find("#stream-legend").append(element("b", {}, "Streams"),
    ...Object.entries(OP_COLORS).filter(([group]) => groups.has(group)).map(([group, color]) => swatch(color, group)));
  find("#memory-legend").append(element("b", {}, "Memory"), ...memoryOrder.map(({ name, color }) => swatch(color, name)));

  find("#decisions").hidden = dump.decisions.length === 0;
  fillTable(find("#decisions table"), [
    ["subject", "", (decision) => decision.subject],
    ["choice", "prose", (decision) => decision.choice],
    ["reason", "prose", (decision) => decision.reason],
  ], dump.decisions);
}

function showComparison() {
  const step = {
    kind: element("b", {}, "the step"),
    predicted_seconds: dump.predicted_step_seconds,
    measured_seconds: dump.measured_step_seconds,
  };
  find("#comparison").hidden = false;
  fillTable(find("#comparison table"), [
    ["kind of op", "", (row) => row.kind],
    ["calls", "number", (row) => row.calls_per_step ? formatCount(row.calls_per_step) : ""],
    ...timelineNames.map((name) => [name, "number", (row) => formatTime(1e9 * row[`${name}_seconds`])]),
    ["error", "number", (row) => formatError(row.predicted_seconds, row.measured_seconds)],
  ], [step, ...dump.op_kinds]);
}

const durationOf = (slice) => formatTime(slice.end - slice.start);

function showCollectives() {
  const all = allOps.filter((op) => op.use).map((op) => {
    const { phase, kind, dtype, axes, tensors } = op.use;
    return { op, ...op.use, text: [phase, kind, dtype, axes, ...tensors].join(" ").toLowerCase() };
  });
  const columns = [
    ["phase", "", (use) => use.phase],
    ["kind", "", (use) => swatch(OP_COLORS[use.kind], use.kind)],
    ["type", "", (use) => use.dtype],
    ["ranks", "number", (use) => formatCount(use.group_size)],
    ["axes", "", (use) => use.axes],
    ["runs", "number", (use) => formatCount(use.runs_per_step)],
    ["sent a run", "number", (use) => formatBytes(use.sent_bytes)],
    ...timelineNames.map((name, timeline) => [name, "number", (use) => durationOf(use.op.slices[timeline])]),
    ["tensors", "prose", (use) => element("span", { title: use.tensors.join("\n") }, formatTensors(use.tensors, 2))],
  ];
  let most = ROWS_AT_A_TIME;
  const refresh = () => {
    const words = find("#filter").value.toLowerCase().split(/\s+/);
    const matches = all.filter((use) => words.every((word) => use.text.includes(word)));
    const shown = matches.slice(0, most);
    fillTable(find("#collectives table"), columns, shown, ({ op }) => {
      chart.select(op);
      chart.canvas.scrollIntoView({ block: "center" });
    });
    const sent = sum(matches.map((use) => use.sent_bytes * use.runs_per_step));
    find("#shown").textContent = `Showing ${formatCount(shown.length)} of ${formatCount(matches.length)}, ` +
      `which send ${formatBytes(sent)} a step. Click a row to find it in the chart.`;
    find("#more").hidden = shown.length === matches.length;
  };
  find("#filter").oninput = () => { most = ROWS_AT_A_TIME; refresh(); };
  find("#more").onclick = () => { most += 5 * ROWS_AT_A_TIME; refresh(); };
  refresh();
}

function describeItem({ loop, sample, slice }) {
  if (loop)
    return [loop.title, `trips: ${formatCount(loop.trips)}`,
            ...timelineNames.map((name, timeline) => `${name}: ${formatTime(loop.tripTimes[timeline])} a trip`)];
  if (sample)
    return [`${formatBytes(sample.total)} alive`,
            ...memoryOrder.map(({ name, kind, color }) => swatch(color, `${name}: ${formatBytes(sample.live[kind])}`)).reverse()];
  if (!slice) return [];
  const { op } = slice;
  if (!op) return [`Compute waits for ${durationOf(slice)}`];
  return [`${op.kind}, ${op.phase}`, op.layer, op.detail, op.use && formatTensors(op.use.tensors, 6),
          ...timelineNames.map((name, timeline) =>
            `${name}: ${durationOf(op.slices[timeline])}, from ${formatTime(op.slices[timeline].start - op.loop.start)}`),
  ].filter(Boolean);
}

function showTooltip(lines, event) {
  const tooltip = find("#tooltip");
  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(...lines.map((line) => element("div", {}, line)));
  const place = (pointer, size, room) => `${Math.max(pointer + size + 32 < room ? pointer + 14 : pointer - size - 14, 0)}px`;
  tooltip.style.left = 0; // so that it is measured unsqueezed
  tooltip.style.left = place(event.clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = place(event.clientY, tooltip.offsetHeight, innerHeight);
}

function handleChartInput() {
  const { canvas } = chart, reset = () => chart.show(0, axisLength);
  let draggedFrom = 0;
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) chart.pan(event.deltaX);
    else chart.zoom(Math.exp(event.deltaY / 400), chart.timeAt(event.offsetX));
    showTooltip([], event);
  }, { passive: false });
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    draggedFrom = event.clientX;
  };
  canvas.onpointermove = (event) => {
    const dragging = canvas.hasPointerCapture(event.pointerId);
    if (dragging) chart.pan(draggedFrom - event.clientX);
    draggedFrom = event.clientX;
    showTooltip(dragging ? [] : describeItem(chart.itemAt(event.offsetX, event.offsetY)), event);
  };
  canvas.onpointerleave = (event) => showTooltip([], event);
  canvas.ondblclick = find("#reset").onclick = reset;
  find("#zoom-in").onclick = () => chart.zoom(1 / 3);
  find("#zoom-out").onclick = () => chart.zoom(3);
  new ResizeObserver(() => chart.draw()).observe(canvas);
}

showFigures();
if (hasProfile) showComparison();
showCollectives();
handleChartInput();
