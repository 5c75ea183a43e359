// The controls of a conversation, by microphone and by typing.
import { byId, icon, reporting, setText } from "./dom.js";
import { valuesOf } from "./forms.js";
import { oneAtATime, openMicrophone } from "./microphone.js";
import { ModelPicker } from "./models.js";
import { Session } from "./realtime.js";
import { clearTurns, showEvent } from "./turns.js";

const view = byId("talk-view");
const form = byId("talk-form");
const message = byId("message-form").elements.message;
const problem = byId("talk-problem");
const talkButton = byId("talk-microphone");
let session = null;
let opening = null;
let microphone = null;

const endsByPause = () => form.elements.turns.value === "pause";

function showState() {
  const isReplying = session?.isReplying ?? false;
  const label = !microphone ? "Use the microphone" : endsByPause() ? "Stop listening" : "Send what I said";
  if (talkButton.textContent !== label) talkButton.replaceChildren(icon(microphone ? "stop" : "mic"), label);
  talkButton.classList.toggle("live", microphone !== null);
  setText(byId("talk-state"), isReplying ? "Replying…" : microphone ? "Listening…" : "");
  if (!isReplying && document.activeElement === byId("interrupt")) message.focus();
  byId("interrupt").hidden = !isReplying;
  byId("talk-anew").hidden = byId("talk-fixed").hidden = !session;
  for (const field of form.elements) if (field.name) field.disabled = session !== null;
}

function closeMicrophone() {
  microphone?.close();
  microphone = null;
  showState();
}

function hangUp() {
  const ended = session;
  session = opening = null;
  ended?.close();
  closeMicrophone();
}

function onLost() {
  hangUp();
  problem.textContent = `${problem.textContent} The conversation has ended. Speak or type to begin a new one.`.trim();
}

/** The conversation that is under way, or a new one. */
async function conversation() {
  if (!session) {
    if (!form.reportValidity()) throw new Error("One of the settings is out of its range. Correct it, and try again.");
    const onProblem = (words) => setText(problem, words);
    const fresh = (session = new Session({ onEvent: showEvent, onProblem, onChange: showState, onLost }));
    opening = fresh.open(valuesOf(form)).then(clearTurns, (error) => {
      if (session === fresh) hangUp();
      throw error;
    });
    showState();
  }
  const current = session;
  await opening;
  return current;
}

async function startListening() {
  const current = await conversation();
  const opened = await openMicrophone(byId("talk-level"));
  if (session !== current || view.hidden) return opened.close();
  microphone = opened;
  current.interrupt();
  current.listenAt(microphone.hz);
  microphone.onBlock = (block) => current.hear(block);
  showState();
}

async function stopListening() {
  closeMicrophone();
  if (endsByPause()) session.forgetSound();
  else await session.ask();
}

async function sendMessage() {
  const text = message.value.trim();
  if (!text) return;
  message.value = "";
  try {
    await (await conversation()).ask(text);
  } catch (error) {
    message.value ||= text;
    throw error;
  }
}

export function startTalk() {
  new ModelPicker(form, { task: "talk" });
  byId("talk-settings").open = matchMedia("(min-width: 52rem)").matches; // On a phone they would push the talk away.
  form.onsubmit = (event) => event.preventDefault();
  message.form.onsubmit = (event) => {
    event.preventDefault();
    reporting(problem, sendMessage);
  };
  talkButton.onclick = oneAtATime(() => reporting(problem, microphone ? stopListening : startListening));
  byId("interrupt").onclick = () => session.interrupt();
  byId("talk-anew").onclick = () => {
    hangUp();
    clearTurns();
    problem.textContent = "";
    message.focus();
  };
  // The microphone is never left open out of sight.
  view.addEventListener("leave", () => {
    if (microphone) session.forgetSound();
    closeMicrophone();
  });
  showState();
}
