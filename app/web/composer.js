// The form that makes songs. Each take is a job of its own, and their seeds count up.
import { request } from "./api.js";
import { announce, button, byId, counted, reveal } from "./dom.js";
import { describeFields, onSubmit, problemOf, valuesOf } from "./forms.js";
import { refreshHistory, startHistory } from "./history.js";
import { ModelPicker } from "./models.js";
import { keep, recall } from "./storage.js";

const SECTIONS = ["Intro", "Verse", "Prechorus", "Chorus", "Bridge", "Outro"];
const TAGS = ["pop", "rock", "folk", "jazz", "electronic", "piano", "guitar", "strings", "happy", "sad", "calm"];
const MINIATURE_PAIRS = [
  ["major", "minor"],
  ["slow", "fast"],
  ["organ", "bells"],
];
const EXAMPLE = {
  title: "Carry the morning",
  lyrics: `[Verse]
The kettle hums, the window glows
A bicycle rattles down the lane

[Chorus]
Carry the morning, carry it slow
Four little voices, high and low`,
};

const form = byId("song-form");
const fields = form.elements;
let picker;
let rivals = []; // Pairs of tags of which only one can hold.

// ---- Lyrics and tags ----

function addSection(name) {
  const { value, selectionEnd: at } = fields.lyrics;
  const before = value.slice(0, at);
  const gap = before ? "\n\n".slice(before.match(/\n{0,2}$/)[0].length) : "";
  fields.lyrics.setRangeText(`${gap}[${name}]\n`, at, at, "end");
  fields.lyrics.focus();
  onEdit();
}

const typedTags = () =>
  fields.tags.value
    .split(",")
    .map((tag) => tag.trim())
    .filter(Boolean);

function toggleTag(tag) {
  const displaced = rivals.find((pair) => pair.includes(tag)) ?? [];
  const tags = typedTags();
  const others = tags.filter((other) => other !== tag && !displaced.includes(other));
  fields.tags.value = (tags.includes(tag) ? others : [...others, tag]).join(", ");
  onEdit();
}

function markTags() {
  for (const chip of byId("tags").children) chip.ariaPressed = typedTags().includes(chip.textContent);
}

function suggestTags(model) {
  rivals = /miniature/i.test(model?.note ?? "") ? MINIATURE_PAIRS : [];
  const tags = rivals.length ? rivals.flat() : TAGS;
  byId("tags").replaceChildren(...tags.map((tag) => button({ onclick: () => toggleTag(tag) }, tag)));
  markTags();
}

function onEdit() {
  markTags();
  keep("draft", { title: fields.title.value, lyrics: fields.lyrics.value, tags: fields.tags.value }, { lasting: true });
}

// ---- Filling and submitting ----

function fill(values) {
  for (const [name, value] of Object.entries(values)) if (fields[name]) fields[name].value = value;
  onEdit();
}

function reuse(song) {
  form.reset();
  fill({ ...song.request, takes: 1 });
  picker.choose(song.model);
  const lost = [];
  if (picker.chosen?.id !== song.model) lost.push(`This server no longer has ${song.model}, which made that take.`);
  if (song.request.style) lost.push("That take also had a style vector, which this form cannot send.");
  problemOf(form).textContent = lost.join(" ");
  fields.title.focus();
  announce(`The form now has the settings of seed ${song.request.seed}.`);
}

/** What the user has written stays. */
function makeExample() {
  const example = { ...EXAMPLE, tags: rivals.length ? "major, slow, organ" : "folk, piano, happy" };
  fill({ ...example, ...valuesOf(form) });
  form.requestSubmit();
}

async function submit(signal) {
  const { takes, seed = Math.floor(Math.random() * 1e6), ...settings } = valuesOf(form);
  if (!Number.isSafeInteger(seed + (takes - 1)))
    throw new Error("The last take's seed would be too large. Choose a lower one.");
  let queued = 0;
  try {
    for (; queued < takes; queued++) await request("v1/songs", { json: { ...settings, seed: seed + queued }, signal });
  } catch (error) {
    if (queued && !signal.aborted)
      throw new Error(`Only ${queued} of the ${takes} takes could be queued. ${error.message}`);
    throw error;
  } finally {
    await refreshHistory();
  }
  announce(`${counted(takes, "take")} queued.`);
  reveal(byId("history-heading"));
}

export function startComposer({ SongRequest }) {
  const { enum: formats, default: usual } = SongRequest.properties.format;
  fields.format.append(...formats.filter(Boolean).map((name) => new Option(name.toUpperCase(), name, name === usual)));
  describeFields(form, SongRequest);
  picker = new ModelPicker(form, { task: "sing", onChange: suggestTags });
  byId("sections").append(...SECTIONS.map((name) => button({ onclick: () => addSection(name) }, name)));
  fill(recall("draft") ?? {});
  form.oninput = onEdit;
  byId("example").onclick = makeExample;
  onSubmit(form, "Queueing…", submit);
  startHistory(reuse);
}
