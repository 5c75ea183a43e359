// Speaking a text.
import { arriving, request } from "./api.js";
import { announce, button, byId, download, element, icon, reveal } from "./dom.js";
import { describeFields, onSubmit, valuesOf } from "./forms.js";
import { ModelPicker } from "./models.js";

const form = byId("speak-form");
const readings = byId("readings");

/** "british_english_male" becomes "British English, male". */
function voiceName(voice) {
  const words = voice.split("_");
  const kind = words.pop();
  return `${words.map((word) => word[0].toUpperCase() + word.slice(1)).join(" ")}, ${kind}`;
}

function readingCard({ input, voice }, blob, headers) {
  const seed = headers.get("X-Motet-Seed");
  const wasCut = headers.get("X-Motet-Ended") === "limit";
  return element(
    "article",
    { className: "card stack reading" },
    element("p", { dir: "auto" }, input),
    element("audio", { controls: true, src: URL.createObjectURL(blob), ariaLabel: `Reading with seed ${seed}` }),
    element(
      "p",
      { className: "notice", hidden: !wasCut },
      "The speech was cut short. Allow more frames under More settings.",
    ),
    element(
      "div",
      { className: "row" },
      element("span", { className: "hint" }, `${voiceName(voice)} · seed ${seed}`),
      button({ onclick: () => download(blob, `speech-${seed}.wav`) }, icon("save"), "Download"),
    ),
  );
}

async function speak(signal) {
  const values = valuesOf(form);
  const response = await request("v1/audio/speech", { json: { ...values, response_format: "wav" }, signal });
  const card = readingCard(values, await arriving(response.blob()), response.headers);
  byId("speak-view").querySelector(".empty").hidden = true;
  for (const earlier of readings.querySelectorAll("audio")) earlier.pause();
  readings.prepend(card);
  announce("The reading is ready.");
  reveal(card);
  card
    .querySelector("audio")
    .play()
    .catch(() => {}); // If the browser holds it back, it has a button.
}

export function startSpeak({ SpeechRequest }, { voices, default: usual }) {
  form.elements.voice.append(...voices.map(({ id }) => new Option(voiceName(id), id, false, id === usual)));
  describeFields(form, SpeechRequest);
  new ModelPicker(form, { task: "say" });
  onSubmit(form, "Speaking…", speak);
}
