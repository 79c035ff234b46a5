// Draws the panel: a list of findings or launches, or the details of one kernel.

const REMARKS = {
  empty: "its body is empty", trap: "it only traps", assert: "it only fails an assertion",
  portable: "the driver compiles it", jit: "compiled for it by launchfit", unlinked: "not linked yet", measured: "as it ran",
};
const FIGURES = {
  registers: "registers", max_threads: "largest block", launch_bound: "bound", static_smem: "smem", stack: "stack", spill_bytes: "spills",
};

function listPanel() {
  const list = Object.hasOwn(LISTS, state.list) ? LISTS[state.list] : LISTS.findings, items = list.items(view.gpu);
  const problems = report.problems.map(({ file, message, also_in = [] }) =>
    html("div", { class: "card problem" }, file && html("p", {}, [file, ...also_in].join(", ")), html("pre", { class: "prose" }, message)));
  const isFirst = list === LISTS.findings;
  return [
    !isFirst && link({ list: DEFAULTS.list }, {}, "← All findings"),
    state.kernel !== null && html("p", {}, "The kernel of this link is not in the report."),
    isFirst && problems.length > 0 && [html("h3", {}, "Not analysed"), problems],
    isFirst && report.compared_with != null && link({ list: "differences" }, {}, `What differs from ${report.compared_with} →`),
    html("h3", {}, list.title(items.length) + (view.gpu == null ? "" : ` on ${columns[view.gpu].name}`)),
    isFirst && kernels.length > 0 && faint("Choose a kernel for its figures, source and occupancy."),
    paged(items, list.card),
    isFirst && report.notices.length > 0 && [html("h3", {}, "Notices"), report.notices.map((notice) => html("pre", { class: "prose notice" }, notice))],
  ];
}

function kernelPanel(row, at) {
  const cell = row.cells[at], products = columns[at]?.products, library = row.cells.find((other) => other?.vendor)?.vendor;
  const findings = row.findings.filter((finding) => view.gpu == null || finding.targets.includes(columns[view.gpu].name));
  const others = row.findings.length - findings.length;
  const related = findings.flatMap((finding) => finding.related).filter((other) => other.file === row.file && other.line !== row.line);
  const source = sourceLines(row.file, row.line, 2, 16, new Map(related.map((other) => [other.line, other.message])));
  const gravity = (launch) => ["fails", "unknown", "safe"].indexOf(verdictOn(launch, at));
  const launches = columns.length ? [...row.launches].sort((a, b) => gravity(a) - gravity(b)) : row.launches;
  return [
    link(NO_KERNEL, { id: "back" }, "← Back to the list"),
    html("h2", { tabindex: 0 }, row.name),
    faint(place(row.file, row.line)),
    library && html("p", {}, `Not judged: ${library} chooses its kernels by GPU.`),
    paged(findings, findingCard),
    others > 0 && faint(`${counted(others, "finding")} on other GPUs only.`),
    html("h3", {}, `Occupancy on ${columns[at]?.name}`, products && html("span", { class: "faint" }, ` (${products})`)),
    html("div", { class: "card" }, working(row, at)?.curve != null ? plot(row, at) : faint(whyNoPlot(cell))),
    html("h3", {}, "Figures"),
    html("div", { class: "card", id: "figures" }, figureTable(row, at)),
    launches.length > 0 && [html("h3", {}, counted(launches.length, "launch")), paged(launches, launchCard)],
    source && [html("h3", {}, "Source"), html("div", { class: "card", id: "source" }, source)],
  ];
}

function whyNoPlot(cell) {
  if (!cell) return "The report has no code of this kernel for this GPU.";
  if (isStub(cell)) return `It is a stub here: ${REMARKS[cell.remark]}.`;
  return cell.registers === null ? "Its registers here are not known." : "The report does not hold this GPU's limits.";
}

function figureTable(row, chosen) {
  const lines = everyColumn.filter((at) => row.cells[at]).map((at) => {
    const cell = row.cells[at], name = columns[at].name;
    const remarks = [cell.built_for !== name && `from ${cell.built_for}`, REMARKS[cell.remark] ?? cell.remark].filter(Boolean);
    const figure = (field) => (cell[field] === null && ["launch_bound", "spill_bytes"].includes(field) ? "–" : number(cell[field]));
    return html("tr", { class: at === chosen ? "chosen" : "" },
      html("td", {}, link(ofRow(row, at), { id: `figures-${name}` }, name), html("span", { class: "faint" }, ` ${remarks.join("; ")}`)),
      Object.keys(FIGURES).map((field) => html("td", {}, figure(field))));
  });
  return html("table", {}, html("tr", {}, ["GPU", ...Object.values(FIGURES)].map((title) => html("th", {}, title))), lines);
}

function drawPanel() {
  refill("detail", view.row ? kernelPanel(view.row, view.column) : listPanel());
  document.body.classList.toggle("has-choice", Boolean(view.row) || state.list !== DEFAULTS.list);
}
