// 16-bit WAV, written whole and read as it grows. Typed arrays are little-endian wherever browsers run.

const BROKEN_OFF = "The sound broke off: the song was stopped, or the connection was lost.";

/** A mono file from blocks of Int16Array. */
export function writeWav(blocks, hz, name) {
  const size = blocks.reduce((sum, block) => sum + block.byteLength, 0);
  const [u16, u32] = [Uint16Array, Uint32Array].map(
    (Type) =>
      (...values) =>
        Type.of(...values),
  );
  const header = [
    "RIFF",
    u32(36 + size),
    "WAVEfmt ",
    u32(16),
    u16(1, 1),
    u32(hz, 2 * hz),
    u16(2, 16),
    "data",
    u32(size),
  ];
  return new File([...header, ...blocks], name, { type: "audio/wav" });
}

/** Null until all of the header has come. */
function readHeader(bytes) {
  const view = new DataView(bytes.buffer);
  let format = null;
  for (let at = 12; at + 8 <= bytes.length; at += 8 + 2 * Math.ceil(view.getUint32(at + 4, true) / 2)) {
    const name = String.fromCharCode(...bytes.subarray(at, at + 4));
    if (name === "data") return { ...format, start: at + 8 };
    if (name === "fmt " && at + 16 <= bytes.length)
      format = { channels: view.getUint16(at + 10, true), hz: view.getUint32(at + 12, true) };
  }
  return null;
}

function joined(first, second) {
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}

/** Yields `{samples, channels, hz}` in whole frames, however the bytes were cut, from `fromSeconds` on. */
export async function* readGrowingWav(stream, fromSeconds) {
  const reader = stream.getReader();
  let held = new Uint8Array();
  let header = null;
  let unwanted = null; // Bytes still to pass over.
  for (;;) {
    const { done, value } = await reader.read().catch(() => Promise.reject(new Error(BROKEN_OFF)));
    if (done) return;
    held = joined(held, value);
    header ??= readHeader(held);
    if (!header) continue;
    const { channels, hz, start } = header;
    const frameBytes = 2 * channels;
    unwanted ??= start + frameBytes * Math.round(fromSeconds * hz);
    const from = Math.min(unwanted, held.length);
    const to = held.length - ((held.length - from) % frameBytes);
    unwanted -= from;
    if (to > from) yield { samples: new Int16Array(held.slice(from, to).buffer), channels, hz };
    held = held.subarray(to);
  }
}
