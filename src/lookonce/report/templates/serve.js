const element = id => document.getElementById(id);
const needsKey = !element("key").parentElement.hidden;
const quoted = text => `'${text.replaceAll("'", "'\\''")}'`;
let photo, hasSlid = false, isAsking = false, isOutdated = false;

function address(more = {}) {
  const url = new URL("predict", location);
  url.search = new URLSearchParams({...(hasSlid && {conf: element("conf").value}), ...more});
  return url.href;
}

function showCommand() {
  const key = needsKey ? ' -H "Authorization: Bearer $LOOKONCE_KEY"' : "";
  element("curl").textContent = `curl --data-binary ${quoted(`@./${photo?.name ?? "photo.jpg"}`)}${key} ${quoted(address())}`;
  element("shown-conf").textContent = Number(element("conf").value).toFixed(2);
}

async function post(url) {
  const headers = needsKey ? {Authorization: `Bearer ${element("key").value.trim()}`} : {};
  const response = await fetch(url, {method: "POST", body: photo, headers});
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

function described({detections, speed}) {
  const counts = new Map();
  for (const {name} of detections) counts.set(name, (counts.get(name) ?? 0) + 1);
  const isRanking = detections.length && !detections[0].box;
  const parts = isRanking
    ? detections.map(({name, confidence}) => `${name} ${confidence.toFixed(2)}`)
    : [...counts].map(([name, count]) => `${count} ${name}`);
  return `${parts.join(", ") || "nothing found"} (${speed.inference.toFixed(0)} ms)`;
}

function show(answer, drawn, error = "") {
  URL.revokeObjectURL(element("picture").src);
  if (drawn) element("picture").src = URL.createObjectURL(drawn);
  element("picture").hidden = element("answer").parentElement.hidden = !drawn;
  element("hint").hidden = Boolean(drawn);
  element("found").textContent = answer ? `${photo.name}: ${described(answer)}` : "";
  element("answer").textContent = JSON.stringify(answer);
  element("error").textContent = error;
}

// One question at a time: a slider sends more events than a model can answer.
async function update() {
  showCommand();
  isOutdated = Boolean(photo);
  if (isAsking) return;
  for (isAsking = true; isOutdated; ) {
    isOutdated = false;
    try {
      const answer = await (await post(address())).json();
      show(answer, await (await post(address({format: "jpeg"}))).blob());
    } catch (error) {
      show(null, null, error.message);
    }
  }
  isAsking = false;
}

function take(files) {
  photo = files[0] ?? photo;
  update();
}

element("file").onchange = event => take(event.target.files);
element("key").onchange = update;
element("conf").oninput = () => { hasSlid = true; update(); };
element("copy").onclick = () => {  // `navigator.clipboard` is missing without HTTPS
  getSelection().selectAllChildren(element("curl"));
  document.execCommand("copy");
};
document.onpaste = event => event.clipboardData.files.length && take(event.clipboardData.files);
document.ondragover = event => { event.preventDefault(); element("drop").classList.add("over"); };
document.ondragleave = () => element("drop").classList.remove("over");
document.ondrop = event => { event.preventDefault(); document.ondragleave(); take(event.dataTransfer.files); };
showCommand();
