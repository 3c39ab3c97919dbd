"use strict";

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const between = ({ start, end }) => `${clockTime(start)} to ${clockTime(end)}`;
const doubt = ({ unfamiliar }) => (unfamiliar ? " (unfamiliar)" : "");
const UNREACHABLE = "The server cannot be reached. Is it still running?";
const FRAMES = 60;
const player = new Player(showMoment, classify);

let limits, file, request;
let movePlayhead = () => {};
let windows = [];

function showText(id, text) {
  byId(id).textContent = text || "";
  byId(id).hidden = !text;
}

function choose(chosen) {
  if (!chosen) return;
  file = chosen;
  windows = [];
  player.open(file);
  byId("name").textContent = file.name;
  byId("timeline").hidden = true;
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
  showText("error", "");
  byId("result").hidden = false;
  byId("top").replaceChildren();
  byId("unfamiliar").hidden = byId("caution").hidden = byId("summary").hidden = byId("labels").hidden = true;
  byId("status").textContent = "Classifying…";
  try {
    showAnswer(await upload(signal));
  } catch (error) {
    if (signal.aborted) return;
    showText("error", error.message);
    // After a refused window length, the menu must stay within reach.
    byId("timeline").hidden &&= !byId("window").value;
    byId("result").hidden = byId("timeline").hidden;
    byId("chart").replaceChildren();
    byId("now").textContent = "";
    windows = [];
  }
  byId("status").textContent = "";
}

function showAnswer(answer) {
  windows = answer.windows ?? [];
  if (answer.frames) player.showFrames(answer.frames, windows.at(-1)?.end ?? 0);
  const shares = Object.entries(answer.shares ?? {}).map(([name, score]) => ({ name, score }));
  const winners = windows.map((span) => span.top[0]).sort((a, b) => b.score - a.score);
  const found = [...shares, ...(answer.events ? [] : [answer.top[0]]), ...winners].map(({ name }) => name);
  const names = [...new Set([...found, ...windows.flatMap((span) => span.labels ?? []), ...answer.top.map(({ name }) => name)])];
  const colourOf = (name) => COLOURS[names.indexOf(name)] ?? OTHER_COLOUR;
  const bars = (entries) => entries.map((entry) => classRow(entry, colourOf(entry.name)));

  // One answer for a long video would mislead, so its events take that place.
  byId("title").textContent = answer.events ? "Share of the time" : "Top classes";
  byId("top").replaceChildren(...bars(answer.events ? [] : answer.top));
  byId("shares").replaceChildren(...bars(shares));
  byId("events").replaceChildren(...eventRows(answer));
  byId("summary").hidden = !answer.events;
  byId("unfamiliar").hidden = !answer.unfamiliar;
  showText("caution", answer.caution);
  showText("labels", answer.labels && !answer.events && `Labels: ${answer.labels.join(", ") || "none"}`);

  byId("timeline").hidden = !windows.length;
  if (!windows.length) return;
  const scoreOf = (name) => (span) => span.top.find((entry) => entry.name === name)?.score ?? 0;
  const lanes = names.slice(0, COLOURS.length).map((name) => ({ name, colour: colourOf(name), spans: spansOf(scoreOf(name)) }));
  if (windows.some((span) => span.unfamiliar)) {
    lanes.push({ name: "[unfamiliar picture]", colour: OTHER_COLOUR, spans: spansOf((span) => Number(span.unfamiliar)) });
  }
  movePlayhead = drawTimeline(byId("chart"), lanes, windows.at(-1).end, (time) => player.seek(time));
  showMoment(player.time);
}

function classRow(entry, colour) {
  const row = element("li", "", "", { "--colour": colour, "--score": percent(entry.score) });
  row.append(element("span", "name", entry.name), element("span", "score", percent(entry.score)), element("span", "bar"));
  return row;
}

function eventRows({ events = [], statuses = [] }) {
  const rows = [...statuses, ...events].sort((a, b) => a.start - b.start).map((event) => {
    const [row, button] = [element("li", ""), element("button", "")];
    button.append(
      element("span", "", event.status ? `from ${clockTime(event.start)}` : between(event)),
      element("span", "name", event.status ? `the picture is ${event.status}` : event.name + doubt(event)),
      element("span", "score", event.status ? "" : percent(event.score)),
    );
    button.onclick = () => player.seek(event.start);
    row.append(button);
    return row;
  });
  return rows.length ? rows : [element("li", "", "Nothing was found.")];
}

function spansOf(scoreOf) {
  return windows.map((span, index) => {
    // The last window may reach back over the one before it.
    const start = index ? windows[index - 1].end : 0;
    return { start, end: span.end, score: scoreOf(span) };
  });
}

function showMoment(time) {
  if (!windows.length) return;
  const span = windows.find(({ end }) => time < end) ?? windows.at(-1);
  const [best] = span.top;
  const found = span.labels ? span.labels.join(", ") || "no label" : `${best.name} ${percent(best.score)}`;
  byId("now").textContent = `${between(span)}: ${found}${doubt(span)}`;
  movePlayhead(time);
}

async function describeServer() {
  const health = await (await fetch("health")).json();
  limits = health.limits;
  byId("model").textContent = `${health.model} · ${health.classes} classes`;
  byId("limits").textContent = ` · up to ${limits.upload_mb} MB and ${limits.video_seconds} seconds`;
  if (health.window) byId("window").options[0].text = `the model's (${clockTime(health.window)})`;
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
describeServer().catch(() => showText("error", UNREACHABLE));
