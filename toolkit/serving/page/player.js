"use strict";

const byId = (id) => document.getElementById(id);
const TICK_SECONDS = 0.05;

// Shows the chosen file: in the browser's own player if that can, and otherwise as frames from the server.
class Player {
  #video = byId("video");
  #native = false;
  #frames = [];
  #time = 0;
  #duration = 0;
  #timer = null;

  constructor(onTime, onNeedingFrames) {
    this.onTime = onTime;
    const giveUp = () => {
      if (!this.#native) return;
      this.#reset(false);
      onNeedingFrames();
    };
    this.#video.onerror = giveUp;
    // With an unknown picture codec, a browser may still play the sound.
    this.#video.onloadedmetadata = () => this.#video.videoWidth || giveUp();
    this.#video.ontimeupdate = () => onTime(this.time);
    byId("pause").onclick = () => this.#play(!this.#timer);
    byId("position").oninput = (event) => this.seek(event.target.valueAsNumber);
  }

  get needsFrames() {
    return !this.#native && !this.#frames.length;
  }

  get time() {
    return this.#native ? this.#video.currentTime : this.#time;
  }

  open(file) {
    this.#reset(!file.type.startsWith("image/"));
    if (!this.#native) return;
    this.#video.src = URL.createObjectURL(file);
    // A seek made while nothing was loaded is remembered, and would apply to this file.
    this.#video.currentTime = 0;
  }

  showFrames(frames, duration) {
    this.#frames = frames;
    byId("position").max = this.#duration = duration;
    byId("note").textContent = `This browser cannot play the file, so here are ${frames.length} of its frames.`;
    byId("image").hidden = false;
    const moves = frames.length > 1 && duration > 0;
    byId("flipbook").hidden = !moves;
    this.seek(0);
    this.#play(moves);
  }

  seek(time) {
    if (this.#native) {
      this.#video.currentTime = time;
    } else if (this.#frames.length) {
      byId("position").value = this.#time = time;
      const { image } = this.#frames.findLast((frame) => frame.time <= time) ?? this.#frames[0];
      if (byId("image").src !== image) byId("image").src = image;
    }
    this.onTime(time);
  }

  #play(playing) {
    clearInterval(this.#timer);
    const tick = () => this.seek((this.#time + TICK_SECONDS) % this.#duration);
    this.#timer = playing ? setInterval(tick, 1000 * TICK_SECONDS) : null;
    byId("pause").textContent = playing ? "Pause" : "Play";
  }

  #reset(native) {
    this.#play(false);
    URL.revokeObjectURL(this.#video.src);
    this.#video.removeAttribute("src");
    this.#video.load();
    this.#native = native;
    this.#frames = [];
    this.#time = 0;
    this.#video.hidden = !native;
    byId("image").hidden = byId("flipbook").hidden = true;
  }
}
