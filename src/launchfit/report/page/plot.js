// Plots occupancy by block size, for one kernel on one GPU.

const MOST_MARKS = 8;

// Returns the launches to mark: failing ones first, then by lowest occupancy. The curve is drawn for the first.
function marksOf(row, at) {
  const marks = sizedLaunches(row, at).map((launch) => {
    const load = launch.loads[at], fails = failsOn(launch, at);
    return { launch, load, fails, share: fails ? 0 : occupancy(row.cells[at], at, load.threads, load.by_smem) };
  });
  const distinct = new Map(marks.map((mark) => [`${mark.load.threads} ${mark.load.smem} ${mark.fails}`, mark]));
  return [...distinct.values()].sort((a, b) => b.fails - a.fails || a.share - b.share || b.load.threads - a.load.threads);
}

function plotCaption(marks) {
  const load = marks[0]?.load;
  const smem = load?.smem == null ? "Dynamic shared memory is not counted, and may lower it."
    : `With ${load.exact ? "" : "at least "}${number(load.smem)} bytes of shared memory.`;
  const left = marks.length > MOST_MARKS ? ` The ${MOST_MARKS} worst of ${number(marks.length)} sizes are marked.` : "";
  return `${smem} Grey lines are the other GPUs.${marks.length ? left : " No launch of a known size is in the report."}`;
}

function plot(row, at) {
  const [width, height, left, right, top, bottom] = [520, 200, 40, 16, 22, 34];
  const cell = row.cells[at], widest = sizesOf(cell).at(-1), limit = cell.max_threads ?? widest, marks = marksOf(row, at);
  const x = (threads) => left + (Math.min(threads, widest) / widest) * (width - left - right);
  const y = (share) => height - bottom - share * (height - top - bottom);
  const band = (kind, from, to) => svg("rect", { class: kind, x: x(from), y: y(1), width: x(to) - x(from), height: y(0) - y(1) });
  const text = (px, py, anchor, words) => svg("text", { x: px, y: py, "text-anchor": anchor }, words);
  const line = (on, kind) => {
    const own = row.cells[on], sizes = sizesOf(own).filter((size) => size <= (own.max_threads ?? widest));
    const points = sizes.map((size) => `${x(size)},${y(occupancy(own, on, size, marks[0]?.launch.loads[on]?.by_smem))}`);
    return svg("polyline", { class: kind, points: points.join(" ") });
  };
  const mark = ({ launch, load, fails, share }, rank) => {
    const px = x(load.threads), size = load.exact ? counted(load.threads, "thread") : threadsText(launch.threads);
    const words = `${size}: ${fails ? "fails" : share ? `${Math.round(100 * share)}%` : "may fail"}`;
    return svg("g", { class: `launch ${share ? "" : "fails"}` },
      svg("title", {}, words),
      svg("line", { x1: px, x2: px, y1: y(1) - 4, y2: y(0) }),
      svg("circle", { cx: px, cy: y(share), r: 4 }),
      rank === 0 && text(px, y(1) - 9, px > 0.8 * width ? "end" : px < 0.25 * width ? "start" : "middle", words));
  };
  const range = marks.find((entry) => !entry.load.exact && entry.launch.threads.min < entry.load.threads);
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Occupancy by block size" },
    limit < widest && band("beyond", limit, widest),
    range && band("range", range.launch.threads.min, range.load.threads),
    [0, 0.25, 0.5, 0.75, 1].map((share) => [
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(share), y2: y(share) }),
      text(left - 6, y(share) + 4, "end", `${100 * share}%`),
    ]),
    Array.from({ length: 8 }, (_, step) => ((step + 1) * widest) / 8).map((size) => text(x(size), y(0) + 16, "middle", String(size))),
    text(x(widest / 2), height - 2, "middle", "threads in a block"),
    everyColumn.filter((on) => on !== at && working(row, on)?.curve != null).map((on) => line(on, "other")),
    line(at, "curve"),
    limit < 0.7 * widest && text(x(widest) - 6, y(0) - 8, "end", `cannot launch above ${number(limit)}`),
    marks.slice(0, MOST_MARKS).map(mark));
  return [drawing, faint(plotCaption(marks))];
}
