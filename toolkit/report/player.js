"use strict";

// Joins each input's video to its timeline.
for (const view of document.querySelectorAll(".view")) {
  const { seconds, captions } = JSON.parse(view.dataset.timeline);
  const [video, now, chart, fault] = ["video", ".now", ".chart", ".wrong"].map((name) => view.querySelector(name));
  const spans = new Map();
  for (const [start, end, name, score] of captions) {
    if (!spans.has(name)) spans.set(name, []);
    spans.get(name).push({ start, end, score: score ?? 1 });
  }
  const lanes = [...spans].map(([name, spans], index) => ({ name, spans, colour: COLOURS[index % COLOURS.length] }));
  const seek = (time) => {
    if (video) video.currentTime = time;
    show(time);
  };
  const movePlayhead = drawTimeline(chart, lanes, seconds, seek);
  const show = (time) => {
    const texts = captions.filter(([start, end]) => start <= time && time < end).map((caption) => caption[4]);
    now.textContent = `${clockTime(time)}: ${texts.join(", ") || "nothing"}`;
    movePlayhead(time);
  };
  show(0);
  if (!video) continue;
  video.ontimeupdate = () => show(video.currentTime);
  video.onerror = () => ([video.hidden, fault.hidden] = [true, false]);
  // With an unknown picture codec, a browser may still play the sound.
  video.onloadedmetadata = () => video.videoWidth || video.onerror();
  if (video.error) video.onerror();
}
