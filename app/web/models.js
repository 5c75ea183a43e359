// Choosing a model for a job, and saying what to do when one is missing.
import { requestJson } from "./api.js";
import { element, sentence } from "./dom.js";

const pickers = [];
let models = [];

const isUsable = (model) => model.status === "ready" || model.status === "loaded";
const notice = (...parts) => element("p", { className: "notice" }, ...parts);

function adviceOn(model) {
  if (model.status === "damaged") return notice(`${model.id} is damaged on the server. Download it there again.`);
  return notice(`${model.id} is not downloaded. On the server, run:`, element("code", {}, model.pull));
}

export async function refreshModels() {
  const { data } = await requestJson("v1/models");
  if (JSON.stringify(data) === JSON.stringify(models)) return;
  models = data;
  for (const picker of pickers) picker.fill();
}

export class ModelPicker {
  #select = element("select", { name: "model", onchange: () => this.choose(this.#select.value) });
  #notes = element("div", { className: "field" });
  #offered = [];
  #wanted = null;

  /** `task` is as in a model's `tasks` and `default_for`. */
  constructor(form, { task, onChange = () => {} }) {
    Object.assign(this, { task, onChange });
    form.querySelector(".model").append(element("label", {}, "Model", this.#select), this.#notes);
    pickers.push(this);
    this.fill();
  }

  get chosen() {
    return this.#offered.find((model) => model.id === this.#select.value);
  }

  choose(id) {
    this.#wanted = id;
    this.fill();
  }

  /** A default that is not downloaded gives way to a model that is. */
  fill() {
    const isDefault = (model) => model.default_for.includes(this.task);
    const offered = (this.#offered = models.filter((model) => isDefault(model) || model.tasks.includes(this.task)));
    const usable = offered.filter(isUsable);
    const chosen =
      offered.find((model) => model.id === this.#wanted) ?? usable.find(isDefault) ?? usable[0] ?? offered[0];
    const option = (model) => new Option(isUsable(model) ? model.id : `${model.id} (${model.status})`, model.id);
    this.#select.replaceChildren(...(chosen ? offered.map(option) : [new Option("None", "")]));
    this.#select.value = chosen?.id ?? "";

    // What a model does is not known until it is downloaded, so with none on offer any missing one may be meant.
    const lacking = (chosen ? offered : models).filter((model) => !isUsable(model));
    const notes = lacking.map(adviceOn);
    if (chosen?.note) notes.unshift(notice(sentence(chosen.note)));
    if (!chosen)
      notes.unshift(notice("This server has no model that can do this. Start it with one, or with no -m at all."));
    this.#notes.replaceChildren(...notes);
    this.#notes.hidden = !notes.length;
    this.onChange(chosen);
  }
}
