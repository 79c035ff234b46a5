// Draws the heat map. Only the rows in view exist in the DOM.

const RUNS = { yes: "runs", partly: "in part", no: "no" };
const ROW_HEIGHT = 26, TALLEST_TRACK = 8e6;
const scroller = byId("scroller");
let ordered = [], shown = [];

function sortRows() {
  const by = columnOf(state.sort), metric = METRICS[state.cells];
  if (by != null) {
    for (const row of kernels) {
      const value = working(row, by) && metric.of(row, by);
      row.heat = value == null ? -9 : metric.heat(value);
    }
  }
  const byName = (a, b) => (a.name < b.name ? -1 : +(a.name > b.name));
  const stateOn = (row) => (view.gpu == null ? row.state : row.states[view.gpu]);
  const worstFirst = (a, b) => stateOn(b) - stateOn(a) || b.findings.length - a.findings.length || a.tightest - b.tightest;
  ordered = [...kernels].sort(state.sort === "name" ? byName : by == null ? worstFirst : (a, b) => b.heat - a.heat);
}

function filterRows() {
  const patterns = view.words.map((word) => new RegExp(word.replace(/[^\w]/g, "\\$&"), "i"));
  const test = FILTERS[state.show], on = view.gpu == null ? everyColumn : [view.gpu];
  const passes = (row) => (state.show === "all" && view.gpu == null) || on.some((at) => test(row, at));
  shown = ordered.filter((row) => passes(row) && patterns.every((pattern) => pattern.test(row.name) || pattern.test(row.file) || pattern.test(row.package)));
  byId("nothing").hidden = shown.length > 0;
  byId("nothing").textContent = kernels.length ? "No kernel matches. Show everything, or try fewer words." : "The report lists no kernel.";
  const all = counted(kernels.length, "kernel");
  byId("count").textContent = shown.length === kernels.length ? all : `${number(shown.length)} of ${all}`;
  byId("track").style.height = `${Math.min(shown.length * ROW_HEIGHT, TALLEST_TRACK)}px`;
  scroller.scrollTop = 0;
}

function drawHead() {
  const button = (key, kind, title, ...children) => {
    const click = () => go({ sort: state.sort === key ? null : key });
    const marks = `${state.sort === key ? "sorted" : ""} ${key === columns[view.gpu]?.name ? "picked" : ""}`;
    return html("button", { id: `head-${key}`, class: `${kind} ${marks}`, role: "columnheader", title, click }, children);
  };
  refill("head", button("name", "name", "Sort by name", "Kernel"), columns.map((column) => {
    const runs = report.runs?.[column.name];
    return button(column.name, "cell", column.products, column.name, html("small", { class: runs ?? "" }, RUNS[runs] ?? column.product));
  }));
  if (view.gpu != null) scroller.scrollLeft = byId("head").children[view.gpu + 1].offsetLeft - scroller.clientWidth + 90;
}

const roomForRows = () => scroller.clientHeight - byId("head").offsetHeight;

// Browsers cap an element's height, so on a very long list a pixel of scrolling stands for more than one.
function stretch() {
  const height = shown.length * ROW_HEIGHT;
  return height > TALLEST_TRACK ? (height - roomForRows()) / (TALLEST_TRACK - roomForRows()) : 1;
}

function drawRows() {
  const top = scroller.scrollTop * stretch(), first = Math.floor(top / ROW_HEIGHT);
  byId("rows").style.top = `${scroller.scrollTop - (top % ROW_HEIGHT)}px`;
  refill("rows", shown.slice(first, first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 1).map(drawRow));
}

function drawRow(row) {
  const name = row.name.slice(0, 400).replaceAll("(anonymous namespace)::", "");
  const [, , own, rest] = name.match(/^((?:\w+::)*)([^<(]*)(.*)$/s);
  const origin = namesakes.get(row.name).length > 1 && html("em", {}, row.label);
  const label = html("div", { class: "name", role: "rowheader", title: `${name}\n${row.file}` },
    html("b", {}, own, html("span", {}, rest)), origin);
  const attributes = { class: `row ${row === view.row ? "chosen" : ""}`, role: "row", click: () => go(ofRow(row)) };
  return html("div", attributes, label, everyColumn.map((at) => drawCell(row, at)));
}

function cellText(row, at, value) {
  const cell = row.cells[at];
  if (isStub(cell)) return cell.remark;
  if (value != null) return METRICS[state.cells].text(value) + (cell.spill_bytes ? "*" : "");
  if (cell?.remark === "portable") return "JIT";
  return cell || row.states[at] === UNKNOWN ? "?" : row.states[at] ? "!" : "–";
}

function drawCell(row, at) {
  const metric = METRICS[state.cells], value = working(row, at) && metric.of(row, at);
  const heat = value == null ? "absent" : `heat${Math.round(4 * Math.min(1, Math.max(0, metric.heat(value))))}`;
  const attributes = {
    class: `cell ${isStub(row.cells[at]) ? "stub" : heat} ${STATES[row.states[at]]}`,
    role: "gridcell",
    title: `${columns[at].name} ${STATES[row.states[at]]}`,
    click: (event) => { event.stopPropagation(); go(ofRow(row, at)); },
  };
  if (row === view.row && at === view.column) attributes.id = "chosen-cell";
  return html("div", attributes, cellText(row, at, value));
}

function reveal(row) {
  const top = shown.indexOf(row) * ROW_HEIGHT, lowest = top - roomForRows() + ROW_HEIGHT;
  if (top >= 0) scroller.scrollTop = Math.min(Math.max(scroller.scrollTop * stretch(), lowest), top) / stretch();
}

function moveInMap(key) {
  const page = Math.max(1, Math.floor(roomForRows() / ROW_HEIGHT));
  const down = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[key];
  const across = { ArrowRight: 1, ArrowLeft: -1 }[key];
  if (down && shown.length) {
    go(ofRow(shown[Math.min(Math.max(shown.indexOf(view.row) + down, 0), shown.length - 1)], columnOf(state.on)), "keys");
  } else if (across && view.row && columns[view.column + across]) {
    go(ofRow(view.row, view.column + across), "keys");
    byId("chosen-cell")?.scrollIntoView({ block: "nearest", inline: "center" });
  } else return false;
  return true;
}
