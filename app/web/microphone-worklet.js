// Runs on the audio thread, and hands the microphone's sound to the page in blocks of 16-bit samples.

const BLOCK = 2048;

class Capture extends AudioWorkletProcessor {
  #block = new Int16Array(BLOCK);
  #count = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.#block[this.#count++] = Math.round(32767 * Math.max(-1, Math.min(1, sample)));
      if (this.#count < BLOCK) continue;
      this.port.postMessage(this.#block);
      this.#count = 0;
    }
    return true;
  }
}

registerProcessor("capture", Capture);
