import { AXIS_MILLIS } from "./shapes.js";

const ARRIVES_Y = 18;
const RUNS_Y = 58;
const AXIS_Y = 86;

/** Empties a timeline, down to its two rows and its time axis. */
export function drawAxes(svg) {
  svg.replaceChildren();
  for (let millis = 0; millis <= AXIS_MILLIS; millis += 1000) {
    const x = position(millis);
    add(svg, "line", { class: "grid", x1: x, x2: x, y1: ARRIVES_Y - 10, y2: RUNS_Y + 12 });
    add(svg, "text", { x, y: AXIS_Y, "text-anchor": "middle" }).textContent = `${millis / 1000} s`;
  }
  for (const [label, y] of [["arrives", ARRIVES_Y], ["runs", RUNS_Y]]) {
    add(svg, "line", { class: "grid", x1: 0, x2: "100%", y1: y, y2: y });
    add(svg, "text", { x: -8, y: y + 4, "text-anchor": "end" }).textContent = label;
  }
}

/** Draws one request: a line from its arrival to its start, or a cross where it was refused. */
export function drawRequest(svg, { outcome, arrived, started }) {
  const group = add(svg, "g", { class: `request ${outcome}` });
  const wait = outcome === "delayed" ? ` by ${started - arrived} ms` : "";
  add(group, "title", {}).textContent = `Arrived at ${(arrived / 1000).toFixed(2)} s, ${outcome}${wait}`;
  if (outcome === "refused") {
    addMark(group, outcome, arrived, ARRIVES_Y);
    return;
  }
  add(group, "line", { x1: position(arrived), y1: ARRIVES_Y, x2: position(started), y2: RUNS_Y });
  add(group, "circle", { cx: position(arrived), cy: ARRIVES_Y, r: 2 });
  addMark(group, outcome, started, RUNS_Y);
}

// The inner svg gives the mark an origin of its own, for the style sheet to scale it about.
function addMark(parent, outcome, millis, y) {
  add(add(parent, "svg", { x: position(millis), y }), "use", { href: `#${outcome}` });
}

// Percentages follow the page's width with no redrawing.
function position(millis) {
  return `${(100 * Math.min(millis, AXIS_MILLIS)) / AXIS_MILLIS}%`;
}

function add(parent, tag, attributes) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  return parent.appendChild(element);
}
