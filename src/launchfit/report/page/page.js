// Draws what the address says, and turns keys and controls into addresses.

const CONTROLS = { show: "show", gpu: "gpu", metric: "cells" };
const drawn = {};
// Returns whether any of these values has changed since that part was last drawn.
const changed = (part, ...values) => drawn[part] !== (drawn[part] = JSON.stringify(values));

function draw() {
  const focused = document.activeElement, region = focused.closest("[tabindex='0']:is(aside, section)");
  readAddress();
  const resorted = changed("order", state.sort, state.cells, view.gpu);
  if (resorted) sortRows();
  const refiltered = changed("filter", state.q, state.show) || resorted;
  if (refiltered) filterRows();
  if (resorted) drawHead();
  drawAnswer();
  drawPanel();
  const moved = changed("choice", state.kernel, state.file, state.list);
  if (moved) byId("detail").scrollTop = 0;
  if (view.row && (moved || refiltered)) reveal(view.row);
  drawRows();
  // In a narrow window the panel lies over the lower half, so the map moves into the upper.
  if (view.row && moved && matchMedia("(max-width: 900px)").matches) scroller.scrollIntoView();
  byId("everything").hidden = address({}) === "#";
  for (const [id, key] of Object.entries(CONTROLS)) byId(id).value = key === "gpu" ? columns[view.gpu]?.name ?? "" : state[key];
  if (byId("search").value !== state.q) byId("search").value = state.q;
  if (!focused.isConnected) (byId(focused.id) ?? region)?.focus();
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("select")) return;
  if (target === byId("search")) {
    if (key !== "Enter" && key !== "ArrowDown") return;
    scroller.focus();
    moveInMap("Home");
  } else if (key === "/") byId("search").focus();
  else if (key === "Escape") {
    go({ ...NO_KERNEL, list: DEFAULTS.list });
    scroller.focus();
  } else if (key === "Enter" && target === scroller) byId("detail").focus();
  else if (target.closest("#detail, #answer") || !moveInMap(key)) return;
  event.preventDefault();
}

document.title = `launchfit ${answer.command}: ${answer.subject}`;
byId("command").textContent = answer.command;
byId("subject").textContent = answer.subject;
refill("headline", answer.headline.map((line) => html("p", {}, line)));
byId("gpu").append(...columns.map(({ name, products }) => html("option", { value: name }, products ? `${name}: ${products}` : name)));
scroller.classList.toggle("crowded", columns.length > 8);
byId("search").addEventListener("input", ({ target }) => go({ q: target.value, on: null }, "typing"));
byId("show").addEventListener("change", ({ target }) => go({ show: target.value }));
byId("metric").addEventListener("change", ({ target }) => go({ cells: target.value }));
byId("gpu").addEventListener("change", ({ target }) => go({ gpu: target.value, on: null, q: view.named ? "" : state.q }));
byId("everything").addEventListener("click", (event) => { event.preventDefault(); go(DEFAULTS); });
byId("totals").addEventListener("click", () => byId("detail").scrollIntoView({ block: "nearest" }));
scroller.addEventListener("scroll", drawRows);
new ResizeObserver(drawRows).observe(scroller);
addEventListener("keydown", onKey);
addEventListener("popstate", () => { lastGesture = null; draw(); });
draw();
