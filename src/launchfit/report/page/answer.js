// Draws the top of the page: the totals, and the tables that the text view has.

const SEVERITIES = ["error", "warning", "note"];
const isConditional = (launch, at) => outcomeOf(launch, at) === "unknown" && launch.conditions?.length > 0 && !launch.obstacles?.length;
const findingList = (noun, test) => ({
  title: (count) => counted(count, noun),
  items: (at) => report.findings.filter((finding) => test(finding) && (at == null || finding.targets.includes(columns[at].name))),
  card: (finding) => findingCard(finding, true),
});
const launchList = (words, test) => ({
  title: (count) => `${number(count)} ${words}`,
  items: (at) => report.launches.filter((launch) => test(launch, at)),
  card: (launch) => launchCard(launch, true),
});
const withOutcome = (outcome) => (launch, at) => outcomeOf(launch, at) === outcome;

// A chip counts exactly the items that the panel lists when it is clicked.
const LISTS = {
  findings: findingList("finding", () => true),
  ...Object.fromEntries(SEVERITIES.map((level) => [level, findingList(level, (finding) => finding.severity === level)])),
  safe: launchList("proved safe", withOutcome("safe")),
  fails: launchList("failing", withOutcome("fails")),
  unknown: launchList("unknown", withOutcome("unknown")),
  conditional: launchList("of them safe within a limit", isConditional),
  library: launchList("more inside libraries", withOutcome("library")),
  differences: {
    title: (count) => `${counted(count, "difference")} from ${report.compared_with}`,
    items: (at) => report.differences.filter((difference) => at == null || difference.target === columns[at].name),
    card: (difference) => differenceCard(difference),
  },
};

function drawChips() {
  const chip = (list, kind, always) => {
    const count = LISTS[list].items(view.gpu).length, current = !view.row && state.list === list;
    const attributes = { id: `chip-${list}`, class: `chip ${count ? kind : ""}`, "aria-current": current };
    return (always || count > 0) && link({ ...NO_KERNEL, list }, attributes, LISTS[list].title(count));
  };
  refill("totals",
    view.gpu != null && html("b", {}, `On ${columns[view.gpu].name}:`),
    report.problems.length > 0 && link({ ...NO_KERNEL, list: "findings" }, { class: "chip error" }, "some input was not analysed"),
    chip("findings", "", true),
    SEVERITIES.map((level) => chip(level, level)),
    report.compared_with != null && chip("differences", "", true),
    report.launches.length > 0 && [
      html("span", { class: "faint" }, "\u2002Launches:"),
      chip("safe", "good", true), chip("fails", "", true), chip("unknown", "", true), chip("conditional", ""), chip("library", ""),
    ]);
}

const MARKED = ["native", "jit", "partial", "none", "yes", "partly", "no"];

function sentences() {
  const name = view.named?.name ?? columns[view.gpu]?.name, product = view.named?.product ?? columns[view.gpu]?.products;
  const gpu = product ? `${name} (${product})` : name;
  if (!name) return answer.verdict_lines;
  if (view.gpu == null) return [`${gpu} was not judged. Add it with -t.`];
  return Object.hasOwn(answer.verdicts, name) ? [`On ${gpu} ${answer.verdicts[name]}.`] : [];
}

function answerTable([titles, ...rows]) {
  const gpus = titles.map(columnOf), mark = (index) => (gpus[index] != null && gpus[index] === view.gpu ? "chosen" : "");
  const head = (title, index) => gpus[index] == null ? title : link(
    { gpu: gpus[index] === view.gpu ? "" : title, on: null, q: view.named ? "" : state.q },
    { title: columns[gpus[index]].products }, title, html("small", {}, columns[gpus[index]].product));
  // Device code that no host code can launch there is not shown as good.
  // Nor is code that is missing shown as bad where all that is needed runs.
  const kind = (text, index) => {
    if (answer.device_code_only.includes(titles[index]) && text !== "yes") return "none";
    return report.runs?.[titles[index]] === "yes" && ["partial", "none"].includes(text) ? "" : text;
  };
  const cell = (text, index) => html("td", { class: `${mark(index)} ${gpus[index] != null && MARKED.includes(text) ? kind(text, index) : ""}` }, text);
  return html("table", {},
    html("tr", {}, titles.map((title, index) => html("th", { class: mark(index) }, head(title, index)))),
    rows.map((row) => html("tr", {}, row.map(cell))));
}

function unknownReasons() {
  const counts = new Map();
  for (const launch of LISTS.unknown.items(view.gpu).filter((other) => !isConditional(other, view.gpu))) {
    for (const reason of launch.unknown) counts.set(reason, (counts.get(reason) ?? 0) + 1);
  }
  const lines = [...counts].sort((a, b) => b[1] - a[1]).map(([reason, count]) => `Unknown, ${counted(count, "launch")}: ${reason}`);
  return lines.length > 4 ? [...lines.slice(0, 3), `The list of unknown launches has ${lines.length - 3} more reasons.`] : lines;
}

function drawAnswer() {
  const assumed = Object.entries(report.summary.assumptions ?? {})
    .map(([name, count]) => `${counted(count, "proof")} assume${count === 1 ? "s" : ""} ${assumption(name)}.`);
  refill("sentence", sentences().map((sentence) => html("p", {}, sentence)));
  // The packages' table is the answer. The libraries' tables count code that is meant for other GPUs too.
  const [first, ...others] = answer.tables.map(answerTable), wasOpen = byId("libraries")?.open;
  const folded = () => html("details", { id: "libraries", ...(wasOpen && { open: "" }) },
    html("summary", {}, "The code that each library holds, with what is meant for other GPUs"), others);
  refill("tables", first, answer.tables[0]?.[0][0] === "package" && others.length ? folded() : others);
  refill("remarks", [...answer.remarks, ...unknownReasons(), ...assumed].map((remark) => html("p", {}, remark)));
  drawChips();
}
