// The microphone, and why it cannot be had.

const REASONS = {
  NotAllowedError: "The microphone was refused. Allow it in the browser's settings for this site, and try again.",
  NotFoundError: "No microphone was found. Connect one, and try again.",
  NotReadableError: "The microphone could not be opened. Another program may be using it.",
};

const loudest = (block) => block.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0) / 32768;

/** Gives `{hz, onBlock, close}`. Set `onBlock` to be called with each Int16Array of mono sound. */
export async function openMicrophone(meter) {
  if (!isSecureContext)
    throw new Error(
      "Browsers allow the microphone only over HTTPS or on localhost. Open this page in one of those ways.",
    );
  const context = new AudioContext(); // At the device's own rate: some browsers cannot record at another.
  let stream;
  try {
    await context.audioWorklet.addModule(new URL("microphone-worklet.js", import.meta.url));
    stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
  } catch (error) {
    context.close();
    throw new Error(REASONS[error.name] ?? `The microphone could not be started: ${error.message}`);
  }
  const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
  const capture = new AudioWorkletNode(context, "capture", mono);
  const microphone = {
    hz: context.sampleRate,
    onBlock() {},
    close() {
      capture.port.onmessage = null;
      for (const track of stream.getTracks()) track.stop();
      context.close();
      meter.hidden = true;
    },
  };
  capture.port.onmessage = ({ data: block }) => {
    meter.value = Math.sqrt(loudest(block));
    microphone.onBlock(block);
  };
  context.createMediaStreamSource(stream).connect(capture);
  meter.hidden = false;
  return microphone;
}

/** Makes an async handler ignore presses while it runs, as it does while the browser asks for the microphone. */
export function oneAtATime(handle) {
  let running = null;
  return () => (running ??= handle().finally(() => (running = null)));
}
