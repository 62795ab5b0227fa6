// Draws the report's nodes. Whatever comes from the model goes into the page as text alone.
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const { nodes, kernels } = report;
const NODE = { width: 176, height: 36, across: 196, down: 54, margin: 70 };
const PLACES = { CPU: "#bfdcff", GPU: "#bdeec4", NPU: "#ffd9a0" };

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const rounded = (number) => new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format(number);

/** Gives each node its kernels, its time, its placement and its violations. */
function annotate() {
  const byOrigin = new Map();
  for (const node of nodes) {
    Object.assign(node, { kernels: [], violations: [], users: [], milliseconds: 0 });
    for (const source of node.sources) nodes[source].users.push(node);
    if (!byOrigin.has(node.node)) byOrigin.set(node.node, []);
    byOrigin.get(node.node).push(node);
  }
  const named = (origins) => origins.flatMap((origin) => byOrigin.get(origin) ?? []);
  const times = new Map(report.profile.kernels?.map((kernel) => [kernel.kernel, kernel.median_ms]));
  kernels.forEach((kernel, number) => {
    Object.assign(kernel, { number, members: named(kernel.nodes) });
    for (const node of kernel.members) {
      node.kernels.push(kernel);
      node.milliseconds += times.get(kernel.kernel) ?? 0;
      node.place = kernel.device === "cpu" || node.place === "CPU" ? "CPU" : "GPU";
    }
  });
  for (const region of report.target?.regions ?? []) for (const node of named(region.nodes)) node.place = "NPU";
  for (const { node: origin, message } of report.target?.violations ?? [])
    for (const node of named([origin])) node.violations.push(message);
}

/** In rows: a node stands as late as its users allow, and near them. Gives the drawing's size. */
function layOut() {
  for (const node of nodes) node.row = node.sources.reduce((row, source) => Math.max(row, nodes[source].row + 1), 0);
  const rows = [];
  for (const node of [...nodes].reverse()) {
    if (node.users.length) node.row = node.users.reduce((row, user) => Math.min(row, user.row - 1), Infinity);
    (rows[node.row] ??= []).unshift(node);
  }
  const widest = rows.reduce((most, row) => Math.max(most, row.length), 1);
  for (const row of rows.filter(Boolean).reverse()) {
    for (const node of row) node.pull = node.users.reduce((sum, user) => sum + user.x / node.users.length, 0);
    row.sort((a, b) => a.pull - b.pull);
    row.forEach((node, i) => {
      node.x = NODE.margin + (i + (widest - row.length) / 2) * NODE.across;
      node.y = 16 + node.row * NODE.down;
    });
  }
  return [widest * NODE.across + 2 * NODE.margin, rows.length * NODE.down + 16];
}

/** One that skips rows swings out to the right of them. */
function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + NODE.width / 2, from.y + NODE.height, to.x + NODE.width / 2, to.y];
  if (to.row - from.row === 1) return `M${x1} ${y1}C${x1} ${y2} ${x2} ${y1} ${x2} ${y2}`;
  const side = Math.max(x1, x2) + NODE.width / 2 + 8 + Math.min(to.row - from.row, 24) * 2;
  const [top, bottom] = [y1 + 9, y2 - 9];
  return `M${x1} ${y1}Q${x1} ${top} ${x1 + 20} ${top}H${side - 12}q12 0 12 12V${bottom - 12}q0 12 -12 12H${x2 + 20}Q${x2} ${bottom} ${x2} ${y2}`;
}

function draw() {
  const drawing = byId("drawing");
  const [width, height] = layOut();
  drawing.setAttribute("viewBox", `0 0 ${width} ${height}`);
  byId("zoom").oninput = () => {
    drawing.style.width = `${width * byId("zoom").value}px`;
    drawing.style.height = `${height * byId("zoom").value}px`;
  };
  byId("zoom").oninput();
  for (const node of nodes)
    if (node.sources.length) add(drawing, "path", { class: "edges", d: node.sources.map((source) => edge(nodes[source], node)).join("") });
  for (const node of nodes) {
    const isPort = ["input", "output", "variable"].includes(node.op);
    node.element = add(drawing, "g", { class: node.violations.length ? "node violates" : "node", transform: `translate(${node.x} ${node.y})` });
    add(node.element, "title", {}, node.node);
    node.box = add(node.element, "rect", { width: NODE.width, height: NODE.height, rx: isPort ? 18 : 4 });
    add(node.element, "text", { x: 12, y: 15 }, shortened(isPort ? node.node : node.op, 22));
    add(node.element, "text", { x: 12, y: 29, class: "type" }, shortened(node.results.at(-1)?.type ?? "", 28));
    if (node.violations.length) add(node.element, "text", { x: NODE.width - 14, y: 16, class: "mark" }, "!");
    node.element.onclick = () => choose(node);
  }
}

function colour() {
  const slowest = nodes.reduce((most, node) => Math.max(most, node.milliseconds), 1e-9);
  const heat = (share) => `hsl(18 100% ${100 - 42 * share}%)`;
  const [fill, legend] = {
    // The golden angle keeps neighbouring kernels apart.
    kernel: [(node) => node.kernels[0] && `hsl(${node.kernels.at(-1).number * 137.5} 70% 84%)`, { "one colour: one kernel": "#e3d4f7" }],
    placement: [(node) => PLACES[node.place], PLACES],
    time: [(node) => heat(node.milliseconds / slowest), { [`${rounded(slowest)} ms`]: heat(1) }],
  }[byId("colouring").value];
  for (const node of nodes) node.box.setAttribute("fill", fill(node) ?? "#fff");
  byId("legend").replaceChildren();
  for (const [text, background] of Object.entries(legend)) add(byId("legend"), "span", {}, text).style.background = background;
  add(byId("legend"), "span", {}, "white: a port, a view, or folded away");
}

function section(heading, lines, attributes = {}) {
  if (lines.length) add(byId("details"), "h2", {}, heading);
  return lines.map((line) => add(byId("details"), "p", attributes, line));
}

function describeModel() {
  const ports = (kind) => Object.entries(report[kind]).map(([name, type]) => `${name}: ${type}`);
  for (const kind of ["inputs", "outputs", "variables"]) section(kind, ports(kind));
  section("ops", Object.entries(report.ops).sort((a, b) => b[1] - a[1]).map(([op, count]) => `${count} ${op}`));
  const origins = new Set(nodes.map((node) => node.node));
  const unplaced = (report.target?.violations ?? []).filter(({ node }) => !origins.has(node));
  section("violations at the ports", unplaced.map(({ node, message }) => `${node}: ${message}`), { class: "problem" });
}

function choose(node) {
  for (const element of document.querySelectorAll(".chosen, .kin")) element.classList.remove("chosen", "kin");
  for (const kernel of node.kernels) for (const member of kernel.members) member.element.classList.add("kin");
  node.element.classList.add("chosen");
  byId("details").replaceChildren();
  section("node", [node.node]);
  section(`violations of ${report.target?.name}`, node.violations, { class: "problem" });
  section("results", node.results.map(({ name, type }) => `${name} ${type}`));
  section("multiply-adds", node.multiply_adds ? [rounded(node.multiply_adds)] : []);
  section("runs on", node.place ? [node.place, ...node.kernels.flatMap((kernel) => kernel.reason ?? [])] : []);
  section(`kernels, ${rounded(node.milliseconds)} ms`, node.kernels.map((kernel) => kernel.kernel));
  for (const [heading, others] of [["reads", node.sources.map((source) => nodes[source])], ["read by", node.users]])
    section(heading, others.map(() => "")).forEach((line, i) => (add(line, "a", {}, others[i].node).onclick = () => reveal(others[i])));
}

function showView(name) {
  for (const view of ["graph", "profile"]) byId(`${view}-view`).hidden = view !== name;
  for (const link of document.querySelectorAll("nav a")) link.classList.toggle("current", link.hash === `#${name}`);
}

function reveal(node) {
  location.hash = "graph";
  showView("graph");
  choose(node);
  node.element.scrollIntoView({ block: "center", inline: "center" });
}

/** A function that reveals the next of these each time, and gives its place among them. */
function tour(stops) {
  let next = 0;
  return () => {
    if (stops.length) reveal(stops[next++ % stops.length]);
    return stops.length ? `${((next - 1) % stops.length) + 1} of ${stops.length}` : "none";
  };
}

function search() {
  const wanted = byId("search").value.toLowerCase();
  const holds = (node) => [node.node, ...node.results.map(({ name }) => name)].some((text) => text.toLowerCase().includes(wanted));
  byId("drawing").classList.toggle("searching", wanted !== "");
  const advance = tour(nodes.filter((node) => node.element.classList.toggle("found", wanted !== "" && holds(node))));
  byId("matches").value = wanted ? advance() : "";
  byId("search").onkeydown = (event) => {
    if (event.key === "Enter") byId("matches").value = advance();
  };
}

annotate();
draw();
document.title = document.querySelector("h1").textContent = report.model;
const sizes = Object.entries(report.sizes).map(([name, size]) => `${name}=${size}`);
byId("summary").textContent =
  `${nodes.length} nodes, ${kernels.length} kernels, ${rounded(report.parameters)} parameters; ${rounded(report.multiply_adds)} multiply-adds ` +
  `and an arena of ${rounded(report.arena_bytes / 1e6)} MB${sizes.length ? ` at ${sizes.join(", ")}` : ""}`;
if (report.target || report.device !== "cpu") byId("colouring").value = "placement";
colour();
describeModel();
byId("colouring").onchange = colour;
byId("search").oninput = search;
const violating = nodes.filter((node) => node.violations.length);
Object.assign(byId("violations"), { hidden: !violating.length, textContent: `${violating.length} with violations: next`, onclick: tour(violating) });
window.onhashchange = () => showView(location.hash === "#profile" ? "profile" : "graph");
window.onhashchange();
byId("canvas").scrollLeft = (byId("canvas").scrollWidth - byId("canvas").clientWidth) / 2;
