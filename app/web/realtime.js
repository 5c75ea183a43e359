// One conversation with /v1/realtime: its socket, and the sound of its replies.
import { request } from "./api.js";
import { sentence } from "./dom.js";
import { currentKey, keyProtocols } from "./key.js";
import { Speaker } from "./speaker.js";

const REPLY_HZ = 24000;

const toBase64 = (samples) => btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));
const fromBase64 = (text) => new Int16Array(Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0)).buffer);

async function connect(model) {
  const path = `v1/realtime?${new URLSearchParams({ model })}`;
  const key = currentKey();
  const socket = new WebSocket(new URL(path, location).href.replace(/^http/, "ws"), ["realtime", ...keyProtocols()]);
  await new Promise((resolve) => (socket.onopen = socket.onclose = resolve));
  if (socket.readyState === WebSocket.OPEN) return socket;
  // A browser does not say why a socket failed, but a plain request is refused for the same reason, or else with 426.
  await request(path).catch((error) => error.status === 426 || Promise.reject(error));
  if (key !== currentKey()) return connect(model);
  throw new Error(
    "The conversation could not be opened. If Motet is behind a proxy, that must let WebSockets through.",
  );
}

export class Session {
  #socket = null;
  #speaker = new Speaker(REPLY_HZ);
  #reply = null; // From asking for a reply until it is done: `{done, finish, isCut}`.
  #isClosed = false;

  /** `onEvent` gets the server's events. `onChange` is called when `isReplying` may have changed. */
  constructor({ onEvent, onProblem, onChange, onLost }) {
    Object.assign(this, { onEvent, onProblem, onChange, onLost });
    this.#speaker.onQuiet = onChange;
  }

  get isReplying() {
    return this.#reply !== null || this.#speaker.isSounding;
  }

  async open({ model = "default", speaks, transcribes, turns, ...settings }) {
    this.#socket = await connect(model);
    if (this.#isClosed) {
      this.#socket.close();
      throw new DOMException("The conversation was ended.", "AbortError");
    }
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = this.onLost;
    const input = {
      transcription: transcribes ? {} : null,
      turn_detection: turns === "pause" ? { type: "server_vad" } : null,
    };
    const output_modalities = [speaks ? "audio" : "text"];
    this.#send("session.update", { session: { type: "realtime", ...settings, output_modalities, audio: { input } } });
  }

  close() {
    this.#isClosed = true;
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
    this.#speaker.close();
    this.#endReply();
  }

  listenAt(rate) {
    this.#send("session.update", { session: { audio: { input: { format: { type: "audio/pcm", rate } } } } });
  }

  hear(samples) {
    this.#send("input_audio_buffer.append", { audio: toBase64(samples) });
  }

  forgetSound() {
    this.#send("input_audio_buffer.clear");
  }

  /** Asks for a reply to what has been heard, and to `text` if there is any. */
  async ask(text) {
    do await this.interrupt();
    while (this.#reply);
    const item = { type: "message", role: "user", content: [{ type: "input_text", text }] };
    if (text) this.#send("conversation.item.create", { item });
    this.#send("response.create");
    this.#beginReply();
  }

  /** Silences the reply at once, and resolves when the server has ended it. */
  async interrupt() {
    if (this.#reply && !this.#reply.isCut) this.#send("response.cancel");
    this.#silence();
    await this.#reply?.done;
  }

  #silence() {
    if (this.#reply) this.#reply.isCut = true;
    this.#speaker.hush();
    this.onChange();
  }

  #beginReply() {
    if (this.#reply || this.#isClosed) return;
    const reply = (this.#reply = { isCut: false });
    reply.done = new Promise((resolve) => (reply.finish = resolve));
    this.onChange();
  }

  #endReply() {
    this.#reply?.finish();
    this.#reply = null;
    this.onChange();
  }

  /** An error names the event that caused it by its id, so the type serves as that. */
  #send(type, fields) {
    if (this.#socket?.readyState === WebSocket.OPEN)
      this.#socket.send(JSON.stringify({ type, event_id: type, ...fields }));
  }

  #receive(event) {
    if (event.type === "error") return this.#onError(event.error);
    if (event.type === "input_audio_buffer.speech_started") this.#silence();
    if (event.type === "response.created") this.#beginReply();
    if (event.type === "response.output_audio.delta" && !this.#reply?.isCut)
      this.#speaker.add({ samples: fromBase64(event.delta), channels: 1, hz: REPLY_HZ });
    this.onEvent(event);
    if (event.type === "response.done") this.#endReply();
  }

  #onError({ event_id: cause, code, message }) {
    if (cause === "response.cancel") return; // The reply had just ended by itself.
    if (cause === "response.create" && code !== "conflict") this.#endReply();
    this.onProblem(sentence(message));
  }
}
