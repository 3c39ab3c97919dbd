"use strict";

// The timeline of the server's page and of --output FILE.html. Names are only ever set as text.

const COLOURS = ["#5569f0", "#12a594", "#f09a1a", "#e0569b", "#8e63dd", "#2b9fd8", "#7ca32a", "#d9482b"];
const OTHER_COLOUR = "#7d8799";

function element(tag, className, text = "", style = {}) {
  const node = Object.assign(document.createElement(tag), { className, textContent: text });
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  return node;
}

function clockTime(time) {
  const whole = Math.round(time);
  if (whole < 60) return `${Number(time.toFixed(time < 10 ? 2 : 1))} s`;
  const parts = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60].slice(whole < 3600 ? 1 : 0);
  return parts.map((part, index) => String(part).padStart(index ? 2 : 1, "0")).join(":");
}

// A lane is {name, colour, spans: [{start, end, score}]}. It is one outline, so that hundreds of spans leave no seams,
// and its stroke keeps a span visible that is narrower than a pixel.
function laneOf({ name, colour, spans }, seconds) {
  const svg = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    return node;
  };
  const boxes = spans.filter(({ score }) => score >= 0.02).map(({ start, end, score }) => `M${start} 1V${1 - score}H${end}V1Z`);
  const plot = svg("svg", { viewBox: `0 0 ${seconds} 1`, preserveAspectRatio: "none", role: "img", "aria-label": name });
  plot.append(svg("path", { d: boxes.join("") }));
  const lane = element("div", "lane", "", { "--colour": colour });
  lane.append(element("div", "name", name), plot);
  return lane;
}

// Returns a function that moves the playhead to a time.
function drawTimeline(root, lanes, seconds, onSeek) {
  const axis = element("div", "axis");
  axis.append(...[0, 0.25, 0.5, 0.75, 1].map((share) => element("span", "", clockTime(share * seconds))));
  const playhead = element("div", "playhead");
  root.replaceChildren(...lanes.map((lane) => laneOf(lane, seconds)), axis, playhead);
  root.onclick = (event) => {
    const { left, width } = root.getBoundingClientRect();
    onSeek(((event.clientX - left) / width) * seconds);
  };
  return (time) => (playhead.style.left = `${100 * Math.min(time / seconds, 1)}%`);
}
