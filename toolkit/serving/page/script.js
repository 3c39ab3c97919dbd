"use strict";

const COLOURS = ["#5569f0", "#12a594", "#f09a1a", "#e0569b", "#8e63dd", "#7d8799"];
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const seconds = (time) => `${Number(time.toFixed(2))} s`;
const UNREACHABLE = "The server cannot be reached. Is it still running?";
const FRAMES = 60;
const player = new Player(showMoment, classify);

let limits, file, request;
let windows = [];

// Names come from files and weights, so they are only ever set as text.
function element(tag, className, text = "", style = {}) {
  const node = Object.assign(document.createElement(tag), { className, textContent: text });
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  return node;
}

function showError(message) {
  byId("error").textContent = message;
  byId("error").hidden = !message;
}

function choose(chosen) {
  if (!chosen) return;
  file = chosen;
  windows = [];
  player.open(file);
  byId("name").textContent = file.name;
  byId("timeline").hidden = true;
  byId("window").value = "";
  document.body.classList.add("loaded");
  classify();
}

// A header holds bytes, and the server compares them with its own key in UTF-8.
function keyHeader() {
  const key = byId("key").value.trim();
  if (/\p{Cc}/u.test(key)) throw new Error("The API key has an invisible control character. Type it again.");
  return key ? { "X-API-Key": String.fromCharCode(...new TextEncoder().encode(key)) } : undefined;
}

async function upload(signal) {
  if (limits && file.size > limits.upload_mb * 2 ** 20) {
    throw new Error(`${file.name} is over the limit of ${limits.upload_mb} MB. Cut or compress it.`);
  }
  // Sending such a file fails in the same way as a lost server does.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read. It is a folder, or has changed since you chose it.`);
  });
  const body = new FormData();
  body.append("file", file);
  const windowing = byId("window").value ? `window=${byId("window").value}` : "timeline=true";
  const url = `predict?${windowing}&frames=${player.needsFrames ? FRAMES : 0}`;
  const headers = keyHeader();
  const response = await fetch(url, { method: "POST", body, headers, signal }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response.json();
  if (response.status === 401 && !headers) throw new Error("Enter this server's API key at the top of the page.");
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.detail ?? `The server answered with status ${response.status}.`);
}

async function classify() {
  request?.abort();
  const { signal } = (request = new AbortController());
  showError("");
  byId("result").hidden = false;
  byId("top").replaceChildren();
  byId("labels").hidden = true;
  byId("status").textContent = "Classifying…";
  try {
    showAnswer(await upload(signal));
  } catch (error) {
    if (signal.aborted) return;
    showError(error.message);
    // After a refused window length, the menu must stay within reach.
    byId("result").hidden = byId("timeline").hidden;
  }
  byId("status").textContent = "";
}

function showAnswer(answer) {
  windows = answer.windows ?? [];
  if (answer.frames) player.showFrames(answer.frames, windows.at(-1)?.end ?? 0);
  const winners = windows.map((span) => span.top[0]).sort((a, b) => b.score - a.score);
  const leaders = distinct([answer.top[0], ...winners, ...answer.top]).slice(0, COLOURS.length - 1);
  const ids = leaders.map((entry) => entry.id);
  const colourOf = (entry) => COLOURS.at(ids.indexOf(entry.id));
  byId("top").replaceChildren(...answer.top.map((entry) => classRow(entry, colourOf(entry))));
  byId("labels").hidden = !answer.labels;
  byId("labels").textContent = `Labels: ${answer.labels?.join(", ") || "none"}`;
  byId("timeline").hidden = !windows.length;
  if (!windows.length) return;
  byId("names").replaceChildren(...leaders.map((entry) => element("div", "name", entry.name)));
  byId("lanes").replaceChildren(...leaders.map((entry) => lane(entry, colourOf(entry))));
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => element("span", "", seconds(share * windows.at(-1).end)));
  byId("axis").replaceChildren(...ticks);
  showMoment(player.time);
}

function distinct(entries) {
  return [...new Map(entries.map((entry) => [entry.id, entry])).values()];
}

function classRow(entry, colour) {
  const row = element("li", "", "", { "--colour": colour, "--score": percent(entry.score) });
  row.append(element("span", "name", entry.name), element("span", "score", percent(entry.score)), element("span", "bar"));
  return row;
}

function lane(entry, colour) {
  const duration = windows.at(-1).end;
  const row = element("div", "lane", "", { "--colour": colour });
  windows.forEach((span, index) => {
    // The last window may reach back over the one before it.
    const start = index ? windows[index - 1].end : 0;
    const score = span.top.find((other) => other.id === entry.id)?.score ?? 0;
    const place = { left: `${(100 * start) / duration}%`, width: `${(100 * (span.end - start)) / duration}%` };
    const cell = element("button", "", "", { ...place, "--score": percent(score) });
    cell.title = `${seconds(span.start)} to ${seconds(span.end)}: ${entry.name} ${percent(score)}`;
    cell.onclick = () => player.seek(start);
    row.append(cell);
  });
  return row;
}

function showMoment(time) {
  if (!windows.length) return;
  const span = windows.find(({ end }) => time < end) ?? windows.at(-1);
  const [best] = span.top;
  byId("now").textContent = `${seconds(span.start)} to ${seconds(span.end)}: ${best.name} ${percent(best.score)}`;
  byId("playhead").style.left = percent(Math.min(time / windows.at(-1).end, 1));
}

async function describeServer() {
  const health = await (await fetch("health")).json();
  limits = health.limits;
  byId("model").textContent = `${health.model} · ${health.classes} classes`;
  byId("limits").textContent = ` · up to ${limits.upload_mb} MB and ${limits.video_seconds} seconds`;
  byId("key").hidden = !health.needs_key;
}

byId("file").onchange = (event) => {
  choose(event.target.files[0]);
  event.target.value = "";
};
byId("window").onchange = byId("key").onchange = () => file && classify();
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") choose(event.dataTransfer.files[0]);
  });
}
describeServer().catch(() => showError(UNREACHABLE));
