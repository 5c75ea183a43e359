// The conversation as it is shown: a bubble for each turn, filled in from the server's events.
import { byId, element, sentence } from "./dom.js";

const ENDINGS = {
  cancelled: "Interrupted.",
  incomplete: "Cut at the longest reply allowed.",
  failed: "The reply failed.",
};
const TRANSCRIPT = "conversation.item.input_audio_transcription";

const log = byId("turns");
const turns = new Map(); // By the item's id.

function showLog(hasTurns) {
  log.hidden = !hasTurns;
  byId("talk-view").querySelector(".empty").hidden = hasTurns;
}

function addTurn(id, isMine, text = "") {
  const words = element("p", { className: "words", dir: "auto" }, text);
  const note = element("p", { className: "hint" }, isMine && !text ? "Spoken" : "");
  const who = element("p", { className: "who" }, isMine ? "You" : "Motet");
  // A screen reader waits for a busy turn, rather than reading it out in pieces.
  const bubble = element("div", { className: isMine ? "turn mine" : "turn", ariaBusy: !isMine }, who, words, note);
  turns.set(id, { bubble, words, note });
  log.append(bubble);
  showLog(true);
}

function endReply({ status, output: [item], notices = [] }) {
  const { bubble, note } = turns.get(item.id);
  note.textContent = [ENDINGS[status] ?? [], notices.map(sentence)].flat().join(" ");
  bubble.ariaBusy = false;
}

const HANDLERS = {
  "conversation.item.added": ({ item }) => addTurn(item.id, true, item.content[0].text),
  [`${TRANSCRIPT}.completed`]: ({ item_id, transcript }) => turns.get(item_id)?.words.append(transcript),
  [`${TRANSCRIPT}.failed`]: ({ item_id, error }) => turns.get(item_id)?.note.append(`. ${sentence(error.message)}`),
  "response.output_item.added": ({ item }) => addTurn(item.id, false),
  "response.output_text.delta": ({ item_id, delta }) => turns.get(item_id).words.append(delta),
  "response.done": ({ response }) => endReply(response),
};

/** Follows the newest turn, unless the user has scrolled back. */
export function showEvent(event) {
  if (!Object.hasOwn(HANDLERS, event.type)) return;
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  HANDLERS[event.type](event);
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

export function clearTurns() {
  turns.clear();
  log.replaceChildren();
  showLog(false);
}
