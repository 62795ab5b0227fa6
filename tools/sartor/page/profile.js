// The profile, as a table and as a plot. It uses what graph.js defines.
const timed = report.profile.kernels ?? [];
const kernelsByLabel = new Map(kernels.map((kernel) => [kernel.kernel, kernel]));

function revealKernel(entry) {
  const node = kernelsByLabel.get(entry.kernel)?.members[0];
  if (node) reveal(node);
}

function fillTable() {
  const total = timed.reduce((sum, entry) => sum + entry.median_ms, 0);
  const percent = (share) => (share === undefined ? "" : `${(share * 100).toFixed(1)}%`);
  timed.forEach((entry, order) => Object.assign(entry, { order: order + 1, share: entry.median_ms / total }));
  const columns = [
    ["order", "order", String],
    ["ms", "median_ms", (ms) => ms.toFixed(3)],
    ["of all", "share", percent],
    ["GFLOP/s", "gflops", (rate) => rate.toFixed(1)],
    ["of peak", "share_of_peak", percent],
    ["GB/s", "gigabytes_per_second", (rate) => rate.toFixed(1)],
    ["kernel", "kernel", String],
  ];
  const [head, body] = byId("kernels").children;
  for (const entry of timed) {
    entry.row = add(body, "tr");
    entry.row.onclick = () => revealKernel(entry);
    for (const [, key, format] of columns) add(entry.row, "td", {}, format(entry[key]));
  }
  const headings = add(head, "tr");
  for (const [title, key] of columns) {
    const heading = add(headings, "th");
    add(heading, "button", {}, title).onclick = () => {
      const sign = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
      for (const other of headings.children) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const sorted = [...timed].sort((a, b) => sign * ((a[key] > b[key]) - (a[key] < b[key])));
      for (const entry of sorted) body.append(entry.row);
    };
  }
  headings.children[1].firstChild.click();
}

/** Whole powers of ten around the values, and where a value lies from `start` to `end`. */
function logarithmicAxis(values, start, end) {
  const exponents = values.map(Math.log10);
  const low = Math.floor(exponents.reduce((a, b) => Math.min(a, b)));
  const high = Math.max(Math.ceil(exponents.reduce((a, b) => Math.max(a, b))), low + 1);
  const ticks = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  return { ticks, at: (value) => start + ((Math.log10(value) - low) / (high - low)) * (end - start) };
}

function fillPlot() {
  const plot = byId("plot");
  const [left, right, top, bottom] = [56, 736, 20, 280];
  const peak = report.profile.peak_gflops;
  const shown = timed.filter((entry) => entry.gflops > 0 && entry.gigabytes_per_second > 0);
  if (!shown.length) return plot.remove();
  const intensity = (entry) => entry.gflops / entry.gigabytes_per_second;
  const x = logarithmicAxis(shown.map(intensity), left, right);
  const y = logarithmicAxis([...shown.map((entry) => entry.gflops), ...(peak ? [peak] : [])], bottom, top);
  for (const tick of x.ticks) {
    add(plot, "line", { x1: x.at(tick), x2: x.at(tick), y1: top, y2: bottom });
    add(plot, "text", { x: x.at(tick), y: bottom + 16, "text-anchor": "middle" }, rounded(tick));
  }
  for (const tick of y.ticks) {
    add(plot, "line", { x1: left, x2: right, y1: y.at(tick), y2: y.at(tick) });
    add(plot, "text", { x: left - 6, y: y.at(tick) + 4, "text-anchor": "end" }, rounded(tick));
  }
  add(plot, "text", { x: (left + right) / 2, y: bottom + 34, "text-anchor": "middle" }, "operations for each byte; a circle's area is its kernel's time");
  add(plot, "text", { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, "GFLOP/s");
  if (peak) {
    add(plot, "line", { x1: left, x2: right, y1: y.at(peak), y2: y.at(peak), class: "peak" });
    add(plot, "text", { x: left + 6, y: y.at(peak) - 6, class: "problem" }, `peak, ${rounded(peak)} GFLOP/s`);
  }
  const slowest = shown.reduce((most, entry) => Math.max(most, entry.median_ms), 1e-9);
  for (const entry of shown) {
    const circle = add(plot, "circle", { cx: x.at(intensity(entry)), cy: y.at(entry.gflops), r: Math.max(2, 12 * Math.sqrt(entry.median_ms / slowest)) });
    add(circle, "title", {}, entry.kernel);
    circle.onclick = () => revealKernel(entry);
  }
}

const { problem, median_ms: median, runs, threads, device, cpu } = report.profile;
byId("profile-summary").textContent = problem
  ? `There is no profile, since the run failed: ${problem}`
  : `A run takes ${rounded(median)} ms on ${device ?? `${threads} threads of ${cpu}`}: the median of ${runs}. Rates count the plain algorithm, so Winograd's can pass the peak.`;
fillTable();
fillPlot();
