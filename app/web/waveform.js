// A picture of a song's loudness.

const BARS = 128;
const COARSE_HZ = 8000;

/** Each bar's height, from 0 to 1. Undefined if the browser cannot decode the file. */
export async function loudnessOf(blob) {
  const decoder = new OfflineAudioContext(1, 1, COARSE_HZ);
  const sound = await decoder.decodeAudioData(await blob.arrayBuffer()).catch(() => null);
  if (!sound) return undefined;
  const samples = sound.getChannelData(0);
  const energy = new Float32Array(BARS);
  samples.forEach((sample, i) => (energy[Math.floor((i * BARS) / samples.length)] += sample * sample));
  const most = Math.max(...energy) || 1;
  return energy.map((sum) => Math.sqrt(sum / most));
}

/** `played` is a fraction. Without `loudness` the bars are flat. */
export function drawWave(canvas, loudness, played) {
  const context = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const [past, ahead] = ["--accent", "--edge"].map((name) => style.getPropertyValue(name));
  const pitch = canvas.width / BARS;
  context.clearRect(0, 0, canvas.width, canvas.height);
  for (let bar = 0; bar < BARS; bar++) {
    const height = canvas.height * Math.max(loudness?.[bar] ?? 0, 0.06);
    const isPast = bar < played * BARS;
    Object.assign(context, { fillStyle: isPast ? past : ahead, globalAlpha: isPast ? 1 : 0.5 });
    context.fillRect(bar * pitch, (canvas.height - height) / 2, pitch * 0.6, height);
  }
}
