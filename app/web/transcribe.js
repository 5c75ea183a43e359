// Recording or dropping audio, and its transcript.
import { upload } from "./api.js";
import {
  announce,
  button,
  byId,
  clock,
  download,
  element,
  icon,
  reporting,
  reveal,
  setText,
  showNotices,
  stem,
} from "./dom.js";
import { onFile, onSubmit, problemOf, valuesOf } from "./forms.js";
import { oneAtATime, openMicrophone } from "./microphone.js";
import { ModelPicker } from "./models.js";
import { writeWav } from "./wav.js";

const view = byId("transcribe-view");
const form = byId("transcribe-form");
const audio = byId("recording");
let file = null;
let recording = null;

// ---- The transcript ----

// A blank line would end the cue, and players obey <i>, {\an8} and the like, which a joiner breaks up unseen.
function cueText(text) {
  const line = text.trim().replace(/\s+/g, " ");
  return line.replace(/[<{\\&](?=\S)|-(?=>)/g, "$&\u2060");
}

function subtitles(segments) {
  const stamp = (seconds) => new Date(Math.round(seconds * 1000)).toISOString().slice(11, 23).replace(".", ",");
  const times = ({ start, end }) => `${stamp(start)} --> ${stamp(Math.max(end, start + 0.001))}`;
  return segments.map((segment, i) => `${i + 1}\n${times(segment)}\n${cueText(segment.text)}\n\n`).join("");
}

function segmentRow({ start, text }) {
  const onclick = () => {
    audio.currentTime = start;
    audio.play().catch(() => {}); // A file that cannot be played has had its player hidden.
  };
  const time = button({ className: "quiet", ariaLabel: `Play from ${clock(start)}`, onclick }, clock(start));
  return element("li", {}, time, element("span", { dir: "auto" }, text.trim()));
}

function show({ text = "", segments = [], notices = [] }) {
  const spoken = segments.filter((segment) => segment.text.trim());
  const save = (content, extension) => () => download(new Blob([content]), `${stem(file.name)}.${extension}`);
  byId("segments").replaceChildren(...spoken.map(segmentRow));
  showNotices(view.querySelector(".notices"), notices);
  byId("transcript-files").hidden = !text;
  byId("save-text").onclick = save(`${text}\n`, "txt");
  byId("save-subtitles").onclick = save(subtitles(spoken), "srt");
}

async function transcribe(signal) {
  if (!file) throw new Error("There is no audio yet. Choose a file, or record some.");
  const result = await upload(
    "v1/audio/transcriptions",
    { ...valuesOf(form), response_format: "verbose_json", file },
    signal,
  );
  show(result.text ? result : { notices: ["No words were heard.", ...(result.notices ?? [])] });
  announce("The transcript is ready.");
  reveal(byId("transcript"));
}

function take(chosen) {
  file = chosen;
  URL.revokeObjectURL(audio.src);
  Object.assign(audio, { hidden: false, src: URL.createObjectURL(file) });
  byId("recording-name").textContent = file.name;
  view.querySelector(".empty").hidden = true;
  byId("transcript").hidden = false;
  show({});
  form.requestSubmit();
}

// ---- Recording ----

function showRecorder() {
  byId("record").replaceChildren(icon(recording ? "stop" : "mic"), recording ? "Stop and transcribe" : "Record");
  byId("record").classList.toggle("live", recording !== null);
  byId("record-time").textContent = "";
}

async function startRecording() {
  const microphone = await openMicrophone(byId("record-level"));
  if (view.hidden) return microphone.close();
  const blocks = [];
  microphone.onBlock = (block) => {
    blocks.push(block);
    setText(byId("record-time"), clock((blocks.length * block.length) / microphone.hz));
  };
  recording = { microphone, blocks };
  audio.pause();
  showRecorder();
}

function stopRecording() {
  const { microphone, blocks } = recording;
  microphone.close();
  recording = null;
  showRecorder();
  take(writeWav(blocks, microphone.hz, "Recording.wav"));
}

export function startTranscribe({ TranscriptionRequest }) {
  const names = new Intl.DisplayNames("en", { type: "language" });
  const codes = TranscriptionRequest.properties.language.enum.filter((code) => code && code !== "auto");
  const languages = codes.map((code) => new Option(names.of(code), code));
  form.elements.language.append(...languages.sort((a, b) => a.text.localeCompare(b.text)));
  new ModelPicker(form, { task: "transcribe" });
  onSubmit(form, "Transcribing…", transcribe);
  onFile(view, take);
  audio.onerror = () => (audio.hidden = true); // The server reads formats that the browser may not.
  byId("record").onclick = oneAtATime(() => reporting(problemOf(form), recording ? stopRecording : startRecording));
  view.addEventListener("leave", () => recording && stopRecording());
  showRecorder();
}
