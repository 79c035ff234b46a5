// Unpacks the report and then starts the page, which finds it in `data`.

function start(report) {
  window.data = report;
  document.body.append(Object.assign(document.createElement("script"), { textContent: document.getElementById("code").textContent }));
  document.getElementById("loading").remove();
}

const { textContent: packed, type } = document.getElementById("data");
if (type === "application/json") start(JSON.parse(packed));
else {
  const letters = atob(packed), bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json().then(start);
}
