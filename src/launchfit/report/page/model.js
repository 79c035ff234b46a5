// Arranges the report as rows of kernels, and answers questions about them. `at` is the index of a GPU's column.

const { answer, columns, cells, curves, files, report } = data;
const FINE = 0, UNKNOWN = 1, WARNING = 2, ERROR = 3;
const STATES = ["", "unknown", "warning", "error"];
const everyColumn = columns.map((_, at) => at);

const isStub = (cell) => ["empty", "trap", "assert"].includes(cell?.remark);
const working = (row, at) => (isStub(row.cells[at]) ? undefined : row.cells[at]);
const verdictOn = (launch, at) => launch.verdicts[columns[at].name];
const isRecovered = (launch, at) => Boolean(launch.recovered_on?.includes(columns[at].name));
const failsOn = (launch, at) => verdictOn(launch, at) === "fails" && !isRecovered(launch, at);

for (const record of [...report.findings, ...report.launches]) record.rows = [];
report.launches.forEach((launch, index) => (launch.loads = data.loads[index].map((at) => data.load_pool[at])));
const kernels = data.rows.map(([name, file, line, own, findings, launches]) => {
  const row = {
    name, line, file: files[file], label: data.file_labels[file], package: data.file_packages[file], cells: own.map((at) => cells[at]),
    findings: findings.map((at) => report.findings[at]), launches: launches.map((at) => report.launches[at]),
  };
  row.states = everyColumn.map((at) => stateOf(row, at));
  row.state = Math.max(FINE, ...row.states);
  row.tightest = Math.min(...everyColumn.map((at) => working(row, at)?.max_threads ?? 1e9));
  for (const record of [...row.findings, ...row.launches]) record.rows.push(row);
  return row;
});
const namesakes = new Map();
for (const row of kernels) namesakes.set(row.name, [...(namesakes.get(row.name) ?? []), row]);

// A finding names one instantiation as its kernel, and lists others that are like it.
const rowOf = (finding) => finding.rows.find((row) => row.name === finding.kernel) ?? finding.rows[0];

function hasRoomier(row, at) {
  return everyColumn.some((on) => working(row, on)?.max_threads > (working(row, at)?.max_threads ?? Infinity));
}

// Returns whether registers do not limit the block here. The GPU that a finding compares with need not be a column.
function hasNoCeiling(row, at) {
  const cell = working(row, at), isRoomiest = everyColumn.some((on) => working(row, on)?.max_threads < cell?.max_threads) && !hasRoomier(row, at);
  return !cell || cell.max_threads >= (cell.launch_bound ?? 1024) || isRoomiest;
}

function stateOf(row, at) {
  const verdicts = row.launches.map((launch) => verdictOn(launch, at)).filter(Boolean);
  const found = row.findings.filter((finding) => finding.targets.includes(columns[at].name));
  // A finding lists the targets of all its instantiations, so this one's own facts come first.
  const cleared = (finding) => verdicts.length
    ? finding.argument && verdicts.every((verdict) => verdict === "safe")
    : answer.command === "inspect" && finding.rule === "registers" && hasNoCeiling(row, at);
  const levels = found.filter((finding) => !cleared(finding)).map((finding) => finding.severity);
  if (levels.includes("error")) return ERROR;
  if (levels.includes("warning")) return WARNING;
  if (row.launches.some((launch) => failsOn(launch, at))) return ERROR;
  const isJudged = verdicts.includes("safe") || verdicts.includes("fails");
  const isOpen = row.cells.some((cell) => cell?.vendor) || (!isJudged && row.cells[at]?.registers === null);
  return verdicts.includes("unknown") || isOpen ? UNKNOWN : FINE;
}

// Returns the kind under which the summary counts a launch, on one GPU or at its worst.
function outcomeOf(launch, at) {
  const verdicts = at == null ? Object.values(launch.verdicts) : [verdictOn(launch, at)];
  const worst = ["fails", "unknown", "safe"].find((outcome) => verdicts.includes(outcome));
  return worst === "unknown" && launch.library ? "library" : worst ?? null;
}

function occupancy(cell, at, threads, bySmem) {
  if (threads > (cell.max_threads ?? Infinity)) return 0;
  const blocks = curves[cell.curve][Math.ceil(threads / data.block_step) - 1] ?? 0;
  const fitting = Math.min(blocks, cell.by_smem ?? Infinity, bySmem ?? Infinity);
  return (fitting * Math.ceil(threads / cell.lanes)) / columns[at].warps;
}

const sizesOf = (cell) => curves[cell.curve].map((_, step) => (step + 1) * data.block_step);
const sizedLaunches = (row, at) => row.launches.filter((launch) => launch.loads[at]?.threads && !isRecovered(launch, at));

// Returns the lowest occupancy at a known launch, or with no launch the best that any block size reaches.
function occupancyOf(row, at) {
  const cell = row.cells[at];
  if (cell.curve == null) return null;
  if (row.launches.some((launch) => failsOn(launch, at))) return 0;
  const loads = sizedLaunches(row, at).map((launch) => launch.loads[at]);
  if (loads.length) return loads.reduce((low, load) => Math.min(low, occupancy(cell, at, load.threads, load.by_smem)), 1);
  return (cell.best ??= [])[at] ??= Math.max(...sizesOf(cell).map((size) => occupancy(cell, at, size)));
}

// `heat` runs from 0, roomy, to 1, tight.
const METRICS = {
  max_threads: { of: (row, at) => row.cells[at].max_threads, heat: (value) => (1024 - value) / 896, text: String },
  registers: { of: (row, at) => row.cells[at].registers, heat: (value) => (value - 24) / 180, text: String },
  occupancy: { of: occupancyOf, heat: (value) => 1 - value, text: (value) => `${Math.round(100 * value)}%` },
  static_smem: {
    of: (row, at) => row.cells[at].static_smem,
    heat: (value) => value / 49152,
    text: (value) => (value < 1024 ? String(value) : `${Math.round(value / 1024)}K`),
  },
};

const FILTERS = {
  all: (row, at) => row.cells[at] || row.states[at] || row.launches.length,
  error: (row, at) => row.states[at] === ERROR,
  warning: (row, at) => row.states[at] >= WARNING,
  finding: (row, at) => row.findings.some((finding) => finding.targets.includes(columns[at].name)),
  unknown: (row, at) => row.states[at] === UNKNOWN || row.launches.some((launch) => verdictOn(launch, at) === "unknown"),
  spills: (row, at) => row.cells[at]?.spill_bytes,
  stub: (row, at) => isStub(row.cells[at]),
  differs: hasRoomier,
};

// Returns the architecture and the product that some words name, such as "rtx 5090", "5090" or "sm_120".
function gpuNamed(words) {
  const squeezed = (text) => text.toLowerCase().replace(/nvidia|geforce|amd|instinct|radeon|[^a-z0-9]/g, "");
  const key = squeezed(words), isIt = (name) => [squeezed(name), squeezed(name).replace(/^([rg]tx|rx)/, "")].includes(key);
  const column = columns.find((candidate) => isIt(candidate.name));
  if (!key || column) return column && { name: column.name };
  for (const [name, products] of Object.entries(data.products)) {
    const product = products.find(isIt);
    if (product) return { name: columns.find((candidate) => candidate.base === name)?.name ?? name, product };
  }
}
