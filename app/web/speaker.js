// Plays sound that arrives in pieces, with no gap between them.

const LEAD_S = 0.08; // After a silence, so that the next piece has time to come.

export class Speaker {
  #context;
  #sources = new Set();
  #endsAt = 0;
  #addedSeconds = 0;
  onQuiet = () => {};

  /** Make it while handling a press, or the browser may keep it silent. Pieces at another rate click at the joins. */
  constructor(hz) {
    this.#context = new AudioContext({ sampleRate: hz });
  }

  get isSounding() {
    return this.#sources.size > 0;
  }

  get playedSeconds() {
    return Math.max(0, this.#addedSeconds - this.#secondsLeft);
  }

  get #secondsLeft() {
    return Math.max(0, this.#endsAt - this.#context.currentTime);
  }

  /** `samples` is an Int16Array, interleaved. */
  add({ samples, channels, hz }) {
    const buffer = this.#context.createBuffer(channels, samples.length / channels, hz);
    for (let channel = 0; channel < channels; channel++) {
      const out = buffer.getChannelData(channel);
      for (let i = 0; i < out.length; i++) out[i] = samples[i * channels + channel] / 32768;
    }
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.onended = () => this.#sources.delete(source) && !this.isSounding && this.onQuiet();
    if (!this.#secondsLeft) this.#endsAt = Math.ceil((this.#context.currentTime + LEAD_S) * hz) / hz;
    source.start(this.#endsAt);
    this.#sources.add(source);
    this.#endsAt += buffer.duration;
    this.#addedSeconds += buffer.duration;
  }

  /** Waits until no more than this is left to play. */
  async drainTo(seconds) {
    while (this.#secondsLeft > seconds) await new Promise((resolve) => setTimeout(resolve, 100));
  }

  hush() {
    for (const source of this.#sources) source.stop();
    this.#sources.clear();
    this.#endsAt = 0;
  }

  close() {
    this.hush();
    this.#context.close();
  }
}
