// Draws the report from its two blocks of data, which DesignJson.cpp and CheckJson.cpp write.
// A model's names reach the page only as text nodes, never as markup.
"use strict";

const design = JSON.parse(document.getElementById("design-data").textContent);
const check = JSON.parse(document.getElementById("check-data").textContent);
const machine = design.machine;
const peakOperationsPerUs = machine.coreMacsPerUs * machine.rows * machine.columns;
const opOf = new Map(design.nodes.map((node) => [node.name, node.op]));

// The widths of charts, in their own units.
const WIDE = 1194;
const HALF = 571;
// A table grows by this many rows at a time, which keeps a large model's page quick.
const PAGE_ROWS = 100;

let view; // The variant that is shown: see viewOf.
let selected = null; // One of its layers.

// ---- Numbers as text ----

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);
const smallest = (items, value) => items.reduce((least, item) => Math.min(least, value(item)), Infinity);
const rounded = (number) => String(Number(Number(number).toPrecision(3)));
const percent = (share) => `${rounded(100 * share)}%`;
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

function withUnit(number, base, units, format = rounded) {
  let index = 0;
  for (; number >= base && index < units.length - 1; ++index) number /= base;
  return format(number) + units[index];
}
const bytesText = (bytes) => withUnit(bytes, 1024, [" B", " KiB", " MiB", " GiB"]);
const timeText = (us, format) => withUnit(us, 1000, [" µs", " ms", " s"], format);
const countText = (count) => withUnit(count, 1000, ["", "k", "M", "G", "T"]);

// The end of a node's name tells it from its neighbours.
const tail = (name, length) => (name.length > length ? `…${name.slice(1 - length)}` : name);

function listText(names, limit) {
  const rest = names.length > limit ? ` and ${names.length - limit} more` : "";
  return names.slice(0, limit).join(", ") + rest;
}

// ---- Elements ----

const tips = new WeakMap(); // From an element to the function that gives its tooltip's lines.
const layerOf = new WeakMap(); // From an element to the layer that a click on it selects.

const printable = (text) =>
  String(text).replace(/[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (character) =>
    `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);

function fill(element, { tip, layer, onclick, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity))
    if (child) element.append(child instanceof Node ? child : printable(child));
  if (layer) {
    layerOf.set(element, layer);
    element.classList.toggle("selected", layer === selected);
    tip ??= () => layerLines(layer);
  }
  if (tip) tips.set(element, tip);
  if (onclick) element.addEventListener("click", onclick);
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const chart = (width, height, name, ...children) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name }, children);
const label = (x, y, text, anchor = "middle", style = "") =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "central", class: style }, text);
const key = (style, text = style) => html("span", { class: `key ${style}` }, text);
const legend = (...keys) => html("div", { class: "legend" }, keys);
const kindKeys = (layers) => [...new Set(layers.map((layer) => layer.kind))].map((kind) => key(kind));
const verdict = (passed, text) => html("span", { class: `verdict ${passed ? "pass" : "fail"}` }, text);
const note = (style, title, ...lines) =>
  html("div", { class: `note ${style}` }, html("h3", {}, title), lines.map((line) => line && html("p", {}, line)));

function show(section, ...children) {
  document.querySelector(`#${section} > div`).replaceWith(html("div", {}, children));
}

// `columns` has [heading, width in percent, class] for each. `layerFor` makes rows selectable.
function table(columns, items, cellsOf, layerFor = () => null) {
  const body = html("tbody");
  const more = html("button", { onclick: grow });
  function grow() {
    for (const item of items.slice(body.rows.length, 2 * body.rows.length + PAGE_ROWS)) {
      const layer = layerFor(item);
      const cells = cellsOf(item).map((cell, index) => html("td", { class: columns[index][2] ?? "" }, cell));
      body.append(html("tr", layer ? { class: "selectable", tabindex: 0, layer } : {}, cells));
    }
    more.textContent = `Show more (${items.length - body.rows.length} left)`;
    more.hidden = body.rows.length === items.length;
  }
  grow();
  const headings = columns.map(([text, width, style = ""]) =>
    html("th", { class: style, style: `width: ${width}%` }, text));
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, headings)), body), more);
}

const choices = (options, current, choose) =>
  options.map(([value, text]) =>
    html("button", { "aria-pressed": value === current, onclick: () => choose(value) }, text));

// ---- Axes ----

// A function from values to positions, with `ticks` at multiples of one of `steps`.
function linearScale(low, high, from, to, steps = [1, 2, 5, 10], base = 10) {
  const scale = (value) => from + ((value - low) / (high - low)) * (to - from);
  const rough = (high - low) / 7;
  const power = base ** Math.floor(Math.log(rough) / Math.log(base));
  const step = power * steps.find((factor) => factor * power >= rough * 0.999);
  scale.ticks = [];
  for (let index = Math.ceil(low / step); index * step <= high; ++index) scale.ticks.push(index * step);
  return scale;
}

// It spans whole powers of ten.
function logScale(low, high, from, to) {
  const first = Math.floor(Math.log10(low));
  const last = Math.max(Math.ceil(Math.log10(high)), first + 1);
  const scale = (value) =>
    from + Math.min(1, Math.max(0, (Math.log10(value) - first) / (last - first))) * (to - from);
  scale.ticks = Array.from({ length: last - first + 1 }, (_, index) => 10 ** (first + index));
  return scale;
}

const xAxis = (x, top, bottom, text, ticks = x.ticks) =>
  ticks.map((tick) => [
    svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom }),
    label(x(tick), bottom + 11, text(tick)),
  ]);
const yAxis = (y, left, right, text, ticks = y.ticks) =>
  ticks.map((tick) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
    label(left - 7, y(tick), text(tick), "end"),
  ]);

// ---- The data of one variant ----

// Lays the steps out in time, and numbers the layers across them.
function viewOf(variant) {
  const found = { variant, layers: [], tensors: [], launches: [], cpuSteps: [], us: 0, layerOfNode: new Map() };
  for (const step of variant.steps) {
    if (step.cpuOutputs) {
      found.cpuSteps.push({ start: found.us, outputs: step.cpuOutputs });
      continue;
    }
    const offset = found.layers.length;
    for (const dispatch of step.dispatches) {
      found.launches.push({ start: found.us, us: machine.launchUs });
      found.us += machine.launchUs;
      for (const given of dispatch.layers) {
        const layer = { ...given, index: found.layers.length, start: found.us };
        if (layer.kind === "wait" && layer.nodes.length) layer.name = "roll call";
        layer.bytes = sum(layer.routeBytes, (bytes) => bytes);
        layer.work = layer.macs + layer.operations;
        for (const node of layer.nodes) found.layerOfNode.set(node, layer);
        found.layers.push(layer);
        found.us += layer.us;
      }
    }
    for (const tensor of step.tensors)
      found.tensors.push({ ...tensor, first: tensor.first + offset, last: tensor.last + offset });
  }
  return found;
}

const computeShare = (layer) => (layer.us ? layer.work / layer.us / peakOperationsPerUs : 0);
const dramShare = (layer) => (layer.us ? layer.bytes / layer.us / machine.dramBytesPerUs : 0);

function layerLines(layer) {
  const ops = layer.nodes.map((node) => opOf.get(node)).filter(Boolean);
  const time = `an estimated ${timeText(layer.us)}, ${percent(layer.us / view.us)} of the whole`;
  if (layer.kind === "wait") return [layer.name, time];
  return [
    layer.name,
    `${layer.kind}${layer.precise ? " in high precision" : ""}${ops.length ? ": " : ""}${listText(ops, 10)}`,
    time,
    `${layer.sizes.join(" × ")} in tiles of ${layer.tile.join(" × ")}, on ${layer.columns} × ${layer.rows} cores`,
    `${countText(layer.work)} operations (${percent(computeShare(layer))} of the peak rate), ` +
      `${bytesText(layer.bytes)} of DRAM traffic (${percent(dramShare(layer))})`,
  ];
}

function hasNoLayers(section) {
  if (view.layers.length === 0) show(section, note("", "Nothing runs on the NPU"));
  return view.layers.length === 0;
}

// ---- Sections ----

function drawSummary() {
  const figure = (title, value, detail, style = "") =>
    html("div", { class: `figure ${style}` }, html("span", {}, title), html("b", {}, value), html("span", {}, detail));
  const count = (device) => design.nodes.filter((node) => node.device === device).length;
  const worst = check && largest(check.runs.flatMap((run) => run.outputs), (output) => Number(output.relative_l2));
  const program = bytesText(design.programBytes);
  const slowUs = view.launches.length * machine.slowLaunchUs + sum(view.layers, (layer) => layer.slowUs);
  document.getElementById("summary").replaceChildren(
    figure("Nodes on the NPU", `${count("npu")} of ${count("npu") + count("cpu")}`,
      `${count("cpu")} on the CPU, ${count("folded")} folded`),
    figure("Estimated NPU time", timeText(view.us),
      `up to ${timeText(slowUs)} with the slow costs; ${counted(view.layers.length, "layer")} in ${counted(view.launches.length, "dispatch", "dispatches")}`),
    figure("Device memory", bytesText(sum(Object.values(design.buffers), (bytes) => bytes)),
      `${bytesText(design.buffers.constants)} of it constants`),
    figure("Core program", program, design.programCount > 1
      ? `the largest of ${design.programCount}, which take turns` : `of ${bytesText(machine.programBytes)}`),
    check
      ? figure("Check", check.passed ? "Passed" : "Failed", `${percent(worst)} error, on ${check.device.replace("emulator", "the emulator")}`,
          check.passed ? "pass" : "fail")
      : figure("Check", "Not run", "compile with --check --layers"));
}

function drawTimeline(from = 0, to = view.us) {
  if (hasNoLayers("timeline")) return;
  const [left, right, bottom] = [92, WIDE - 24, 150];
  const x = linearScale(from, to, left, right);
  const isInView = (span) => span.start + span.us >= from && span.start <= to;
  const place = (span) => {
    const start = Math.max(left, x(span.start));
    const width = Math.min(right, x(span.start + span.us)) - start;
    return { x: start, width: width > 3 ? width - 1 : Math.max(width, 0.3) };
  };
  const layers = view.layers.filter(isInView);
  const marks = view.launches.filter(isInView).map((launch) =>
    svg("rect", { class: "mark light launch", ...place(launch), y: 12, height: 34, rx: 2,
      tip: () => ["Launch of a dispatch", `an estimated ${timeText(launch.us)}`] }));
  const CHARACTER = 6.4;
  for (const layer of layers) {
    const box = place(layer);
    marks.push(svg("rect", { class: `mark ${layer.kind}`, ...box, y: 12, height: 34, rx: box.width > 6 ? 2 : 0, layer }));
    const fits = Math.floor((box.width - 8) / CHARACTER);
    if (fits >= Math.min(14, layer.name.length + 1))
      marks.push(label(box.x + 5, 29, tail(layer.name, fits), "start", "inverse"));
    for (const [share, base] of [[computeShare(layer), 98], [dramShare(layer), bottom]]) {
      const height = 42 * Math.min(1, share);
      marks.push(svg("rect", { class: `mark light ${layer.kind}`, ...box, y: base - height, height, layer }));
    }
  }
  for (const step of view.cpuSteps.filter((step) => step.start >= from && step.start <= to))
    marks.push(svg("path", { class: "mark cpu", d: `M${x(step.start)} 12l-6 -11h12z`,
      tip: () => ["Nodes on the CPU", "Their time is not estimated.", `They give ${listText(step.outputs, 4)}`] }));

  const lanes = [["operations", 56], ["DRAM", 108]].map(([name, top]) => [
    svg("rect", { class: "tile", x: left, y: top, width: right - left, height: 42, opacity: 0.5 }),
    label(left - 10, top + 14, name, "end", "strong"), label(left - 10, top + 28, "share of peak", "end")]);
  const brush = svg("rect", { class: "brush", y: 0, height: bottom });
  const exact = (number) => String(Number(number.toPrecision(7)));
  const picture = chart(WIDE, bottom + 20, "Timeline", lanes, xAxis(x, 8, bottom, (us) => timeText(us, exact)),
    label(left - 10, 29, "layers", "end", "strong"), marks, brush);
  zoomByDragging(picture, brush, left, right, (start, end) => {
    if ((end - start) * (to - from) > 0.01) drawTimeline(from + start * (to - from), from + end * (to - from));
  });
  picture.addEventListener("dblclick", () => drawTimeline());
  show("timeline", picture,
    legend(kindKeys(view.layers), key("launch"), view.cpuSteps.length > 0 && key("cpu", "nodes on the CPU")));
}

// Calls `zoom` with the ends of a drag, as shares of the way from `left` to `right`.
function zoomByDragging(picture, brush, left, right, zoom) {
  const LEAST_DRAG = 6;
  const at = (event) => {
    const box = picture.getBoundingClientRect();
    return Math.min(right, Math.max(left, ((event.clientX - box.left) / box.width) * WIDE));
  };
  picture.addEventListener("pointerdown", (down) => {
    const ends = (event) => [at(down), at(event)].sort((a, b) => a - b);
    const drag = new AbortController();
    addEventListener("pointermove", (event) => {
      const [start, end] = ends(event);
      fill(brush, { x: start, width: end - start }, []);
    }, { signal: drag.signal });
    addEventListener("pointerup", (event) => {
      const [start, end] = ends(event);
      drag.abort();
      brush.setAttribute("width", 0);
      if (end - start >= LEAST_DRAG) zoom((start - left) / (right - left), (end - left) / (right - left));
    }, { signal: drag.signal });
  });
}

function drawArray() {
  const layers = selected ? [selected] : view.layers;
  const [left, pitch, size, rowPitch, height] = [58, 64, 38, 56, 32];
  const columnX = (column) => left + column * pitch + 16;
  const rowY = (row) => 16 + (machine.rows - 1 - row) * rowPitch;
  const [memoryY, shimY, dramY] = [rowY(-1), rowY(-1) + 48, rowY(-1) + 92];
  const traffic = machine.routes.map((_, index) => sum(layers, (layer) => layer.routeBytes[index] ?? 0));
  const busiest = largest(traffic, (bytes) => bytes);
  const columns = [...Array(machine.columns).keys()];
  const rows = [...Array(machine.rows).keys()];

  const routes = machine.routes.map((route, index) => {
    const x = columnX(route.column);
    let d, name;
    if (route.kind === "row") {
      const y = rowY(route.row) - 10;
      name = `Row stream ${route.row}: from DRAM through column ${route.column} to the row's cores`;
      d = `M${x + 8} ${dramY}V${memoryY + 16}H${x - 13}V${y}M${columnX(0) + size / 2} ${y}H${columnX(machine.columns - 1) + size / 2}` +
        `M${x - 13} ${y}h32` + columns.map((column) => `M${columnX(column) + size / 2} ${y}v12`).join("");
    } else if (route.kind === "column") {
      name = `Column stream ${route.column}: from DRAM to the column's cores`;
      d = `M${x + 19} ${dramY}V${memoryY + 7}H${x - 7}V${rowY(machine.rows - 1) + 10}h9` +
        rows.map((row) => `M${x - 7} ${rowY(row) + 10}h9`).join("");
    } else {
      name = `Output ${route.column}: from the column's cores to DRAM`;
      d = `M${x + 30} ${dramY}V${memoryY + 7}H${x + size + 7}V${rowY(machine.rows - 1) + 22}h-9` +
        rows.map((row) => `M${x + size + 7} ${rowY(row) + 22}h-9`).join("");
    }
    return svg("path", { class: `route ${route.kind} ${traffic[index] ? "" : "idle"}`, d,
      "stroke-width": traffic[index] ? 1 + (2.5 * traffic[index]) / busiest : 0.75,
      tip: () => [name, bytesText(traffic[index])] });
  });

  const total = sum(layers, (layer) => layer.us);
  const tiles = columns.map((column) => {
    const x = columnX(column);
    const bytes = sum([...traffic.keys()], (index) => (machine.routes[index].column === column ? traffic[index] : 0));
    const passing = (name, y) => svg("rect", { class: "tile", x, y, width: size, height: 26, rx: 5,
      tip: () => [`${name} of column ${column}`, `${bytesText(bytes)} to and from DRAM`] });
    const cores = rows.map((row) => {
      const used = layers.filter((layer) => row < layer.rows && column < layer.columns);
      const share = total ? sum(used, (layer) => layer.us) / total : 0;
      const box = { x, y: rowY(row), width: size, height, rx: 6 };
      return [
        svg("rect", { class: "tile", ...box }),
        svg("rect", { class: "core", ...box, "fill-opacity": share,
          tip: () => [`Core in column ${column}, row ${row}`, `takes part in ${counted(used.length, "layer")}`] }),
        label(x + size / 2, box.y + height / 2, `${Math.round(100 * share)}%`, "middle", share > 0.6 ? "inverse" : "strong"),
      ];
    });
    return [cores, passing("Memory tile", memoryY), passing("Shim", shimY), label(x + size / 2, shimY + 13, String(column))];
  });

  const width = columnX(machine.columns - 1) + size - columnX(0);
  show("array",
    chart(HALF + 4, dramY + 28, "The array", routes, tiles,
      rows.map((row) => label(0, rowY(row) + height / 2, `row ${row}`, "start")),
      label(0, memoryY + 13, "memory", "start"), label(0, shimY + 13, "shim", "start"),
      svg("rect", { class: "tile", x: columnX(0), y: dramY, width, height: 26, rx: 5 }),
      label(columnX(0) + width / 2, dramY + 13,
        `DRAM: ${bytesText(sum(traffic, (bytes) => bytes))} moved by ${selected ? "this layer" : "the whole model"}`, "middle", "strong")),
    legend(key("row", "row streams"), key("column", "column streams"), key("output", "outputs")));
}

function drawLayers() {
  if (hasNoLayers("layers")) return;
  const columns = [["layer", 65], ["cores", 9, "number"], ["estimate", 14, "number"], ["share", 12, "number"]];
  show("layers", table(columns, [...view.layers].sort((a, b) => b.us - a.us),
    (layer) => [key(layer.kind, tail(layer.name, 48)), String(layer.rows * layer.columns), timeText(layer.us),
      `${((100 * layer.us) / view.us).toFixed(1)}%`],
    (layer) => layer));
}

function select(layer) {
  selected = layer;
  for (const element of document.querySelectorAll(".mark, .selectable"))
    element.classList.toggle("selected", layer !== null && layerOf.get(element) === layer);
  document.querySelector("#layers .note.selection")?.remove();
  if (layer) {
    const details = note(`selection ${layer.kind}`, ...layerLines(layer));
    details.prepend(html("button", { onclick: () => select(null) }, "Show all"));
    document.querySelector("#layers > div").prepend(details);
  }
  drawArray();
}

function drawMemory(buffer) {
  if (hasNoLayers("memory")) return;
  const buffers = ["scratch", "state", "inputs", "outputs"].filter((name) =>
    view.tensors.some((tensor) => tensor.buffer === name));
  buffer ??= buffers[0];
  const tensors = view.tensors.filter((tensor) => tensor.buffer === buffer);
  const end = largest(tensors, (tensor) => tensor.address + tensor.bytes);
  const [left, right, top, bottom] = [62, HALF - 12, 8, 250];
  const x = linearScale(0, view.layers.length, left, right);
  const y = linearScale(0, Math.max(end, 8), bottom, top, [1, 2], 2);
  const marks = tensors.map((tensor) => {
    const [first, last] = [view.layers[tensor.first], view.layers[tensor.last]];
    const upper = y(tensor.address + tensor.bytes);
    return svg("rect", { class: `mark light outlined ${first.kind}`, x: x(tensor.first), y: upper, layer: first,
      width: x(tensor.last + 1) - x(tensor.first), height: Math.max(y(tensor.address) - upper, 0.5),
      tip: () => [`${bytesText(tensor.bytes)} at 0x${tensor.address.toString(16)}`, `from ${first.name}`, `to ${last.name}`] });
  });
  show("memory",
    html("div", { class: "controls" }, choices(buffers.map((name) => [name, name]), buffer, drawMemory),
      html("p", {}, `${bytesText(sum(tensors, (tensor) => tensor.bytes))} of tensors in ${bytesText(end)}`)),
    chart(HALF, bottom + 36, "Memory plan", xAxis(x, top, bottom, String, x.ticks.filter(Number.isInteger)),
      yAxis(y, left, right, bytesText), label((left + right) / 2, bottom + 28, "layer"), marks),
    legend(kindKeys(view.layers)));
}

function drawRoofline() {
  if (hasNoLayers("roofline")) return;
  const layers = view.layers.filter((layer) => layer.work && layer.bytes && layer.us).sort((a, b) => b.us - a.us);
  const intensity = (layer) => layer.work / layer.bytes;
  const rate = (layer) => layer.work / layer.us;
  const ridge = peakOperationsPerUs / machine.dramBytesPerUs;
  const [left, right, top, bottom] = [62, HALF - 16, 8, 285];
  const x = logScale(Math.min(1, smallest(layers, intensity)), Math.max(ridge, largest(layers, intensity)), left, right);
  const least = Math.min(smallest(layers, rate), x.ticks[0] * machine.dramBytesPerUs);
  const y = logScale(least, peakOperationsPerUs, bottom, top);
  const roof = [x.ticks[0], ridge, x.ticks.at(-1)].map((at) =>
    `${x(at)},${y(Math.min(peakOperationsPerUs, at * machine.dramBytesPerUs))}`);
  const perSecond = (perUs) => `${countText(perUs * 1e6)}/s`;
  const marks = layers.map((layer) =>
    svg("circle", { class: `mark light outlined ${layer.kind}`, cx: x(intensity(layer)), cy: y(rate(layer)),
      r: 2.5 + 6 * Math.sqrt(layer.us / layers[0].us), layer }));
  const slope = Math.sqrt(x.ticks[0] * ridge);
  show("roofline",
    chart(HALF, bottom + 36, "Roofline", xAxis(x, top, bottom, countText), yAxis(y, left, right, perSecond),
      label((left + right) / 2, bottom + 28, "operations for each byte of DRAM traffic"),
      svg("polyline", { class: "curve", points: roof.join(" ") }),
      label(right - 4, y(peakOperationsPerUs) - 11, `peak, ${perSecond(peakOperationsPerUs)}`, "end", "strong"),
      label(x(slope) - 8, y(slope * machine.dramBytesPerUs) - 10, `DRAM, ${rounded(machine.dramBytesPerUs / 1000)} GB/s`, "end", "strong"),
      marks),
    legend(kindKeys(layers)));
}

function errorChart(layers) {
  const errors = layers.flatMap((layer) => [layer.alone, layer.accumulated]).map((error) => Number(error.relative_l2));
  const shown = [...errors, check.tolerance, 1e-3].map(Number).filter((error) => error > 0 && error < Infinity);
  const [left, right, top, bottom] = [62, WIDE - 12, 8, 190];
  const x = linearScale(0, layers.length, left, right);
  const y = logScale(Math.max(1e-6, smallest(shown, Number)), Math.min(1e3, largest(shown, Number)), bottom, top);
  const level = (error) => (Number.isNaN(Number(error.relative_l2)) ? top : y(Number(error.relative_l2)));
  const width = Math.min(28, 0.75 * (x(1) - x(0)));
  const marks = layers.map((layer, index) => {
    const tip = () => [layer.name, listText(layer.ops, 10), `alone ${percent(layer.alone.relative_l2)}, ` +
      `accumulated ${percent(layer.accumulated.relative_l2)}`, layer.accumulated.failure];
    const shared = { tip, layer: view.layerOfNode.get(layer.name) };
    return [
      svg("rect", { class: "mark light alone", x: x(index + 0.5) - width / 2, width, y: level(layer.alone),
        height: bottom - level(layer.alone), ...shared }),
      svg("circle", { class: `mark ${layer.accumulated.failure ? "fail" : "accumulated"}`, cx: x(index + 0.5),
        cy: level(layer.accumulated), r: Math.max(1, Math.min(3.5, width / 3)), ...shared }),
    ];
  });
  const limit = y(Number(check.tolerance));
  return [
    chart(WIDE, bottom + 22, "Error by layer", yAxis(y, left, right, percent),
      xAxis(x, bottom, bottom, String, x.ticks.filter(Number.isInteger)),
      svg("line", { class: "limit fail", x1: left, x2: right, y1: limit, y2: limit }),
      svg("polyline", { class: "curve accumulated",
        points: layers.map((layer, index) => `${x(index + 0.5)},${level(layer.accumulated)}`).join(" ") }),
      marks),
    legend(key("alone", "each layer alone"), key("accumulated"), key("fail", `the tolerance, ${percent(check.tolerance)}, and layers that fail`)),
  ];
}

function drawAccuracy() {
  const advice = "deploy-compile --check --layers, or check() in Python, adds the error of each layer here.";
  if (!check) return show("accuracy", note("", "This bundle has not been checked", advice));
  const layers = check.trace?.layers ?? [];
  const failing = layers.find((layer) => layer.accumulated.failure);
  const outputs = check.runs.flatMap((run) => run.outputs.map((output) => ({ ...output, inputs: run.inputs })));
  const columns = [["output", 24], ["on", 22], ["relative L2", 10, "number"], ["largest error", 10, "number"],
    ["cosine", 10, "number"], ["", 24]];
  show("accuracy",
    layers.length > 0 && errorChart(layers),
    failing && note("fail", `The first layer that breaks the tolerance is ${failing.name}`, failing.accumulated.failure),
    check.trace?.matches_bundle === false &&
      note("", "These layers' errors are near the bundle's, and not exact", "The build that was traced gave other bits."),
    check.runs.some((run) => !run.is_informative) &&
      note("cpu", "This check shows little", "An output of the reference has NaN or is all zeros. Give real inputs."),
    table(columns, outputs, (output) => [output.name, output.inputs, percent(output.relative_l2),
      rounded(output.max_error), Number(output.cosine).toFixed(6), verdict(!output.failure, output.failure || "passed")]),
    !check.trace && note("", "The layers were not checked", advice));
}

function drawPlacement() {
  const MOST_REASONS = 8;
  const byReason = new Map();
  for (const node of design.nodes.filter((node) => node.device === "cpu")) {
    if (!byReason.has(node.reason)) byReason.set(node.reason, []);
    byReason.get(node.reason).push(node);
  }
  const reasons = [...byReason].slice(0, MOST_REASONS).map(([reason, nodes]) =>
    note("cpu", `${counted(nodes.length, "node")} on the CPU, because ${reason}`,
      listText(nodes.map((node) => `${node.op} ${node.name}`), 4)));

  const devices = [["cpu", "CPU"], ["npu", "NPU"], ["folded", "folded"]];
  const names = new Map(devices);
  const nodes = devices.flatMap(([device]) => design.nodes.filter((node) => node.device === device));
  const search = html("input", { type: "search", placeholder: "Filter by name, op or reason", "aria-label": "Filter" });
  const buttons = html("span", { class: "controls" });
  const rows = html("div");
  let chosen = "all";
  function filter(device = chosen) {
    chosen = device;
    const words = search.value.toLowerCase();
    const found = nodes.filter((node) => (device === "all" || node.device === device) &&
      `${node.name} ${node.op} ${node.reason ?? ""}`.toLowerCase().includes(words));
    const layerFor = (node) => view.layerOfNode.get(node.name);
    buttons.replaceChildren(...choices([["all", "all"], ...devices], device, filter));
    rows.replaceChildren(table([["node", 38], ["op", 14], ["runs on", 9], ["reason, or layer", 39]], found,
      (node) => [node.name, node.op, key(node.device, names.get(node.device)), node.reason ?? layerFor(node)?.name],
      layerFor));
  }
  search.addEventListener("input", () => filter());
  filter();
  show("placement", reasons, html("div", { class: "controls" }, search, buttons), rows);
}

function drawTensors() {
  const { inputs, outputs } = view.variant;
  const tensors = [...inputs.map((info) => ["input", info]), ...outputs.map((info) => ["output", info])];
  show("tensors", table([["name", 38], ["", 14], ["type", 9], ["shape", 39]], tensors,
    ([role, info]) => [info.name, role, info.type, info.shape]));
}

// ---- The page ----

function showVariant(index) {
  view = viewOf(design.variants[index]);
  selected = null;
  for (const draw of [drawSummary, drawTimeline, drawArray, drawLayers, drawMemory, drawRoofline, drawAccuracy,
    drawPlacement, drawTensors])
    draw();
}

function nearest(element, map) {
  while (element && !map.has(element)) element = element.parentElement;
  return element && map.get(element);
}

function showTooltip(event) {
  const tooltip = document.getElementById("tooltip");
  const tip = nearest(event.target, tips);
  tooltip.hidden = !tip;
  if (!tip) return;
  tooltip.textContent = tip().filter(Boolean).map(printable).join("\n");
  const below = event.clientY + 18;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : event.clientY - tooltip.offsetHeight - 8}px`;
}

function selectTarget(event) {
  const layer = nearest(event.target, layerOf);
  if (layer) select(layer === selected ? null : layer);
}

function start() {
  const sizes = (variant) => variant.dims.map((dim) => `${dim.name} = ${dim.size}`).join(", ");
  const isAlone = design.variants.length === 1;
  const fixed = isAlone && sizes(design.variants[0]);
  document.title = `${printable(design.name)} - deploy-compile`;
  fill(document.getElementById("name"), {}, [design.name]);
  fill(document.getElementById("origin"), {},
    [`Compiled for XDNA2 by deploy-compile ${design.version}`, fixed && `, with ${fixed}`]);
  const variants = fill(document.getElementById("variant"), {},
    design.variants.map((variant) => html("option", {}, sizes(variant))));
  variants.hidden = isAlone;
  variants.addEventListener("change", () => showVariant(variants.selectedIndex));
  addEventListener("pointermove", showTooltip);
  addEventListener("click", selectTarget);
  addEventListener("keydown", (event) => {
    if (event.key === "Enter") selectTarget(event);
    if (event.key === "Escape") select(null);
  });
  showVariant(0);
}

start();
