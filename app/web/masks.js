// Dropping a picture, asking for things in it, and the legend of what was found.
import { upload } from "./api.js";
import { announce, byId, counted, download, element, reveal, showNotices, stem } from "./dom.js";
import { describeFields, onFile, onSubmit, problemOf, valuesOf } from "./forms.js";
import { ModelPicker } from "./models.js";
import { colourOf, drawOverlay, shapeOf } from "./overlay.js";

const UNSEEN = "This browser cannot show the file. If the server can read it, its masks are drawn on grey.";

const view = byId("masks-view");
const form = byId("masks-form");
const canvas = byId("overlay");
let loading = null; // A promise of the latest picture.
let picture = null; // `{name, bitmap, file}`, with no bitmap if the browser cannot decode it.
let result = null;
let masks = [];

const pngOf = (source) => new Promise((resolve) => source.toBlob(resolve));

/** Browsers turn a JPEG upright as the server does, but not every other format: those are sent as they are shown. */
async function readPicture(file) {
  const bitmap = await createImageBitmap(file).catch(() => null);
  const bytes = bitmap ? new TextDecoder("latin1").decode(await file.arrayBuffer()) : "";
  if (bytes.startsWith("\xff\xd8") || !/EXIF|eXIf/.test(bytes)) return { name: file.name, bitmap, file };
  const copy = element("canvas", { width: bitmap.width, height: bitmap.height });
  copy.getContext("2d").drawImage(bitmap, 0, 0);
  return { name: file.name, bitmap, file: (await pngOf(copy)) ?? file };
}

function draw() {
  const size = result ?? picture.bitmap;
  const shown = masks.filter((mask) => mask.isShown);
  canvas.hidden = !size;
  canvas.ariaLabel = `${picture.name}, with ${counted(shown.length, "mask")}`;
  if (size) drawOverlay(canvas, size, picture.bitmap, shown, byId("numbered").checked);
}

function legendRow(mask) {
  const onchange = ({ target }) => {
    mask.isShown = target.checked;
    draw();
  };
  const swatch = element("span", { className: "swatch" }, mask.number);
  swatch.style.background = colourOf(mask.number);
  const label = element(
    "label",
    { className: "check" },
    element("input", { type: "checkbox", checked: true, onchange }),
    swatch,
    element("span", { className: "phrase", dir: "auto" }, mask.phrase),
    element("span", { className: "figures" }, `score ${mask.score.toFixed(2)} · ${mask.area.toLocaleString("en")} px`),
  );
  return element("li", {}, label);
}

function noticesOn({ phrases, ended }) {
  const notices = phrases
    .filter(({ full }) => full)
    .map(({ text }) => `There may be more of “${text}” than the model can mark.`);
  if (ended === "limit") notices.push("The model's answer was cut short. Allow it more tokens under More settings.");
  if (!masks.length) notices.unshift("Nothing was found. Try other words, or a lower score under More settings.");
  return [...notices, ...(result.notices ?? [])];
}

/** With null, the picture alone. */
function show(found) {
  result = found;
  const answer = result?.answers[0];
  masks = (answer?.phrases ?? [])
    .flatMap(({ text, instances }) => instances.map((instance) => ({ ...instance, phrase: text })))
    .map((mask, i) => ({ ...mask, ...shapeOf(mask.rle), number: i + 1, isShown: true }));
  byId("picture-name").textContent = picture.name;
  byId("answer").textContent = answer?.text ?? "";
  byId("legend").replaceChildren(...masks.map(legendRow));
  showNotices(view.querySelector(".notices"), [picture.bitmap ? [] : UNSEEN, answer ? noticesOn(answer) : []].flat());
  byId("mask-files").hidden = !masks.length;
  view.querySelector(".empty").hidden = true;
  byId("picture").hidden = false;
  draw();
}

async function take(file) {
  const mine = (loading = readPicture(file));
  const read = await mine;
  if (mine !== loading) return;
  picture?.bitmap?.close();
  picture = read;
  problemOf(form).textContent = "";
  show(null);
  announce(`${file.name} is ready. Say what to find in it.`);
}

async function segment(signal) {
  if (!loading) throw new Error("There is no picture yet. Drop one here, or choose one.");
  const { phrases: lines = "", ...values } = valuesOf(form);
  const phrases = lines
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  if (!phrases.length && !values.instruction?.trim())
    throw new Error("Say what to find: type an instruction, or name some things.");
  show(await upload("v1/segment", { ...values, phrases, image: (await loading).file }, signal));
  announce(`${counted(masks.length, "mask")} found.`);
  reveal(byId("picture"));
}

export function startMasks({ SegmentForm }) {
  describeFields(form, SegmentForm);
  new ModelPicker(form, { task: "segment" });
  const abandon = onSubmit(form, "Looking…", segment);
  onFile(view, (file) => {
    abandon(); // Or the last picture's masks would land on this one.
    take(file);
  });
  byId("numbered").onchange = draw;
  byId("save-overlay").onclick = async () => download(await pngOf(canvas), `${stem(picture.name)}-masks.png`);
  byId("save-masks").onclick = () => download(new Blob([JSON.stringify(result)]), `${stem(picture.name)}-masks.json`);
}
