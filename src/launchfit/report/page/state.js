// Keeps all that the user chooses in the address, so that a view has a link and Back returns to the last one.

const DEFAULTS = { kernel: null, file: null, on: null, gpu: "", q: "", show: "all", cells: "max_threads", sort: null, list: "findings" };
const NO_KERNEL = { kernel: null, file: null, on: null };
let state = { ...DEFAULTS };
// These values are derived from the state.
const view = { gpu: null, named: null, words: [], row: null, column: 0 };

const columnOf = (name) => { const at = columns.findIndex((column) => column.name === name); return at < 0 ? null : at; };
const ofRow = (row, at) => ({
  kernel: row.name, file: namesakes.get(row.name).length > 1 ? row.file : null, on: columns[at]?.name ?? null,
});

function address(changes) {
  const next = Object.entries({ ...state, ...changes }).filter(([key, value]) => value !== DEFAULTS[key]);
  return `#${new URLSearchParams(next)}`;
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  state = Object.fromEntries(Object.entries(DEFAULTS).map(([key, value]) => [key, given.get(key) ?? value]));
  if (!Object.hasOwn(FILTERS, state.show)) state.show = DEFAULTS.show;
  if (!Object.hasOwn(METRICS, state.cells)) state.cells = DEFAULTS.cells;
  const named = gpuNamed(state.q), words = state.q.trim().toLowerCase();
  // "t4" and "sm90" are more likely parts of a kernel's name, if there is such a kernel. "sm_90" is the GPU.
  const mayBeKernel = named && (words.length < 4 || /^sm\d+[af]?$/.test(words));
  view.named = mayBeKernel && kernels.some((row) => row.name.toLowerCase().includes(words)) ? null : named;
  view.words = view.named ? [] : words.split(/\s+/).filter(Boolean);
  // Among several words, one may be the GPU.
  const isGpu = (word) => view.words.length > 1 && word.length > 3 && !/^sm\d/.test(word) && columnOf(gpuNamed(word)?.name) != null;
  const gpuWord = view.words.find(isGpu);
  if (gpuWord) [view.named, view.words] = [gpuNamed(gpuWord), view.words.filter((word) => word !== gpuWord)];
  view.gpu = columnOf(view.named?.name ?? state.gpu);
  view.row = namesakes.get(state.kernel)?.find((row) => state.file === null || row.file === state.file) ?? null;
  view.column = columnOf(state.on) ?? view.gpu ?? (view.row ? worstColumn(view.row) : 0);
}

function worstColumn(row) {
  const rank = (at) => row.states[at] * 1e6 + (working(row, at)?.curve == null ? 0 : 1e5 - row.cells[at].max_threads);
  return everyColumn.reduce((worst, at) => (rank(at) > rank(worst) ? at : worst), 0);
}

// Typing and the arrow keys take many small steps, of which the history keeps only the first.
let lastGesture = null;
function go(changes, gesture = null) {
  const to = address(changes), continues = (gesture && gesture === lastGesture) || to === address({});
  try {
    history[continues ? "replaceState" : "pushState"](null, "", to);
  } catch {
    location.hash = to; // Some browsers limit how often the history may be written.
  }
  lastGesture = gesture;
  draw();
}

function link(changes, attributes, ...children) {
  const click = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return html("a", { ...attributes, href: address(changes), click }, children);
}
