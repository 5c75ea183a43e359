// Plays one take at a time: a finished one from its file, and one that is being made from its growing stream.
import { request, requestBlob } from "./api.js";
import { byId, clock, setIcon, setText } from "./dom.js";
import { Speaker } from "./speaker.js";
import { readGrowingWav } from "./wav.js";
import { drawWave, loudnessOf } from "./waveform.js";

const SONG_HZ = 48000;
const MAX_FILES = 6;
const MAX_AHEAD_S = 30;
const TICK_MS = 100;

const audio = byId("player-audio");
const slider = byId("player-position");
const files = new Map(); // The latest that were played, by path, so that switching between them is quick.

async function fileOf(take, signal) {
  let file = files.get(take.path);
  if (!file) {
    const blob = await requestBlob(`${take.path}/audio`, { signal });
    file = { url: URL.createObjectURL(blob) };
    loudnessOf(blob).then((loudness) => {
      file.loudness = loudness;
      player.show();
    });
  }
  files.delete(take.path);
  files.set(take.path, file);
  for (const [path, { url }] of [...files].slice(0, -MAX_FILES)) {
    URL.revokeObjectURL(url);
    files.delete(path);
  }
  return file;
}

class Player {
  take = null;
  onChange = () => {};
  #run = null; // An AbortController, while it plays.
  #position = () => 0;

  get isPlaying() {
    return this.#run !== null;
  }

  /** Another take of the same song goes on from the same moment. */
  toggle(take = this.take) {
    if (take === this.take && this.isPlaying) return this.pause();
    const at = take.group === this.take?.group ? this.#position() : 0;
    this.#play(take, at < take.song.seconds ? at : 0);
  }

  seek(at) {
    if (this.isPlaying) return this.#play(this.take, at);
    this.pause(at);
  }

  pause(at = this.#position()) {
    this.#run?.abort();
    this.#run = null;
    this.#position = () => at;
    audio.pause();
    this.#changed();
  }

  close() {
    this.take = null;
    this.pause(0);
  }

  show() {
    byId("player").hidden = !this.take;
    if (!this.take) return;
    const { song, title, number, path } = this.take;
    const at = Math.min(this.#position(), song.seconds);
    const state = song.finished_at ? "" : " · playing as it is made";
    setText(byId("player-title"), title);
    setText(byId("player-take"), `Take ${number} · seed ${song.request.seed} · ${song.model}${state}`);
    setText(byId("player-time"), `${clock(at)} / ${clock(song.seconds)}`);
    setIcon(byId("player-toggle"), ...(this.isPlaying ? ["pause", "Pause"] : ["play", "Play"]));
    Object.assign(slider, { max: song.seconds, value: at, ariaValueText: clock(at) });
    drawWave(byId("player-wave"), files.get(path)?.loudness, at / song.seconds);
  }

  #changed() {
    this.show();
    this.onChange();
  }

  #play(take, at) {
    this.pause(at);
    const { signal } = (this.#run = new AbortController());
    const ticker = setInterval(() => this.show(), TICK_MS);
    signal.onabort = () => clearInterval(ticker);
    this.take = take;
    this.#changed();
    take.attempt(async () => {
      try {
        await (take.song.status === "done" ? this.#playFile(take, at, signal) : this.#playStream(take, at, signal));
      } catch (error) {
        if (signal.aborted) return;
        this.pause();
        throw error;
      }
    });
  }

  async #playFile(take, at, signal) {
    const { url } = await fileOf(take, signal);
    signal.throwIfAborted();
    if (audio.src !== url) audio.src = url;
    audio.currentTime = at;
    await audio.play().catch(({ name }) => {
      if (name === "NotAllowedError") throw new Error("The browser held the sound back. Press play again.");
      throw new Error("This browser cannot play the take's format. Download it instead.");
    });
    signal.throwIfAborted();
    this.#position = () => audio.currentTime;
    audio.addEventListener("ended", () => this.pause(0), { signal });
    audio.addEventListener("pause", () => audio.paused && !audio.ended && this.pause(), { signal }); // By a headset.
  }

  async #playStream(take, at, signal) {
    const speaker = new Speaker(SONG_HZ);
    signal.addEventListener("abort", () => speaker.close());
    const response = await request(`${take.path}/stream`, { signal });
    this.#position = () => at + speaker.playedSeconds;
    for await (const sound of readGrowingWav(response.body, at)) {
      signal.throwIfAborted();
      speaker.add(sound);
      await speaker.drainTo(MAX_AHEAD_S);
    }
    await speaker.drainTo(0);
    if (!signal.aborted) this.pause(0);
  }
}

export const player = new Player();

byId("player-toggle").onclick = () => player.toggle();
slider.oninput = () => player.seek(slider.valueAsNumber);
