// Draws the cards: one finding, one launch, or some lines of source.

const PAGE_OF_CARDS = 50;
const clipped = (text) => (text.length > 300 ? `${text.slice(0, 200)} … ${text.slice(-90)}` : text);
const faint = (...children) => html("p", { class: "faint" }, children);
const assumption = (name) => `${name}${Object.hasOwn(data.assumptions, name) ? `: ${data.assumptions[name]}` : ""}`;

// Draws the source around a line. `remarks` maps a line's number to a note that is shown below it.
function sourceLines(file, line, before, after, remarks = new Map()) {
  const known = Object.hasOwn(data.source, file) ? data.source[file] : {}, lines = [];
  for (let at = line - before; at <= line + after; at++) {
    if (!(at in known)) continue;
    const kind = remarks.has(at) ? "hot" : at === line ? "marked" : "";
    lines.push(html("div", { class: kind }, html("span", { class: "number" }, String(at)), known[at]));
    if (remarks.has(at)) lines.push(html("div", { class: "remark" }, remarks.get(at)));
    if (at > line && known[at].startsWith("}")) break;
  }
  return line && lines.length ? html("pre", { tabindex: 0 }, lines) : null;
}

const isElsewhere = (finding) => (related) => related.file !== finding.file || related.line !== finding.line;

function findingCard(finding, linked) {
  const related = finding.related.filter(isElsewhere(finding)).map((other) => html("div", { class: "related" },
    faint(`${place(other.file, other.line)}: ${other.message}`), other.message !== "defined here" && sourceLines(other.file, other.line, 0, 0)));
  return html("div", { class: `card finding ${finding.severity}` },
    html("p", {}, html("span", { class: "rule" }, `${finding.severity}[${finding.rule}] `), clipped(finding.message)),
    finding.file && faint(place(finding.file, finding.line)),
    sourceLines(finding.file, finding.line, 1, 1),
    html("ul", {}, [finding.label, ...finding.notes].filter(Boolean).map((note) => html("li", {}, note))),
    related,
    finding.help && html("p", { class: "help" }, html("b", {}, "help: "), finding.help),
    linked && finding.rows.length > 0 && link(ofRow(rowOf(finding), columnOf(finding.targets[0])), {}, "Show the kernel"));
}

function differenceCard({ target, kind, file, line, text }) {
  return html("div", { class: "card difference" },
    html("p", {}, html("span", { class: "rule" }, `${kind} on ${target} `), text), file && faint(place(file, line)), sourceLines(file, line, 0, 0));
}

function threadsText({ min, max }) {
  if (max === 0) return "never reached";
  return max == null ? "a run-time size" : `${min === max ? "" : `${min > 1 ? number(min) : "up"} to `}${counted(max, "thread")}`;
}

function recordedSmem({ total_smem: total, dynamic_smem: least, dynamic_smem_at_most: most }) {
  if (total != null) return `${number(total)} bytes of shared memory, static and dynamic`;
  if (most == null) return "an unknown amount of dynamic shared memory";
  return `${least === most ? "" : `${number(least)} to `}${number(most)} bytes of dynamic shared memory`;
}

function launchFacts(launch) {
  const only = columns[view.gpu]?.name, isWanted = (gpu) => !only || gpu === only;
  const on = (table) => Object.entries(table ?? {}).filter(([gpu]) => isWanted(gpu));
  const recovered = (launch.recovered_on ?? []).filter(isWanted);
  return [
    launch.count && `grid ${launch.grid.join(" × ")}, ${recordedSmem(launch)}, ${counted(launch.count, "time")}`,
    launch.error && `it failed in the run, with ${launch.error}`,
    launch.configuration,
    launch.arguments,
    on(launch.sizes).map(([gpu, { threads, grid, smem }]) =>
      `${gpu}: ${counted(threads, "thread")}, grid ${grid.join(" × ")}, ${number(smem)} bytes of shared memory`),
    recovered.length > 0 && `on ${recovered.join(", ")} the autotuner or the program goes on without it`,
    on(launch.cures).map(([gpu, cure]) => `${gpu}: ${cure}`),
    launch.library && "it is inside a library, which picks its own sizes",
    (launch.conditions ?? []).filter((condition) => condition.targets.some(isWanted))
      .map((condition) => `${condition.text}; ${condition.beyond} on ${condition.targets.join(", ")}`),
    launch.unknown,
    (launch.obstacles ?? []).filter((obstacle) => obstacle.setting).map((obstacle) => `to decide it: ${obstacle.setting}`),
    (launch.assumptions ?? []).map((name) => `assumes ${assumption(name)}`),
  ].flat().filter(Boolean);
}

function launchCard(launch, linked) {
  const verdicts = ["fails", "unknown", "safe"].map((word) => {
    const names = Object.keys(launch.verdicts).filter((name) => launch.verdicts[name] === word);
    return names.length > 0 && html("p", { class: `verdict ${word}` }, html("b", {}, `${word}: `), names.join(", "));
  });
  return html("div", { class: "card launch-card" },
    linked && launch.rows.length > 0 && html("p", { class: "kernel" }, link(ofRow(launch.rows[0]), {}, clipped(launch.rows[0].name))),
    html("p", {}, threadsText(launch.threads), launch.line && html("span", { class: "faint" }, ` at ${place(launch.file, launch.line)}`)),
    sourceLines(launch.file, launch.line, 1, 1),
    verdicts,
    html("ul", {}, launchFacts(launch).map((fact) => html("li", {}, fact))));
}

function paged(items, card, from = 0) {
  const end = Math.min(from + PAGE_OF_CARDS, items.length);
  const click = () => {
    const next = paged(items, card, end);
    more.replaceWith(...next);
    next[0].tabIndex = -1;
    next[0].focus();
  };
  const more = html("button", { class: "chip more", click }, `${number(items.length - end)} more`);
  return [...items.slice(from, end).map((item) => card(item)), ...(end < items.length ? [more] : [])];
}
