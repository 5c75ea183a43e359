// One take's row in the history: its progress, and what can be done with it.
import { request, requestBlob } from "./api.js";
import { announce, button, byId, clock, download, element, reporting, sentence, setIcon, setText } from "./dom.js";
import { player } from "./player.js";

const STAGES = { load: "Loading the model", prompt: "Reading the lyrics", compose: "Composing", render: "Rendering" };

export const titleOf = (song) => song.request.title.trim() || "Untitled";

function stateOf({ status, stage, seconds, playable_seconds: playable, ended }) {
  if (status === "done") return clock(seconds) + (ended === "limit" ? ", cut at the limit" : "");
  if (status !== "running")
    return { queued: "Waiting its turn", cancelled: "Cancelled", failed: "Failed" }[status] ?? status;
  const written = seconds ? `: ${clock(seconds)} written` : "";
  return `${STAGES[stage] ?? "Starting"}${written}${playable ? `, ${clock(playable)} to hear` : ""}`;
}

function confirmDeleting(what) {
  const dialog = byId("delete-dialog");
  byId("delete-what").textContent = `${what} will be removed from the server. That cannot be undone.`;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "delete")));
}

export class Take {
  #name = element("strong");
  #state = element("span", { className: "figures state" });
  #progress = element("progress");
  #failure = element("p", { className: "problem" });
  #problem = element("p", { className: "problem", role: "alert" });
  #play = this.#button("round", () => player.toggle(this));
  #save = this.#button("quiet", () => (this.song.finished_at ? this.#download() : this.#cancel()));
  #reuse = this.#button("quiet", () => this.actions.reuse(this.song));
  #remove = this.#button("quiet", () => this.#delete());

  constructor(song, actions) {
    const { title, lyrics, tags, seed } = song.request;
    Object.assign(this, { song, actions, title: titleOf(song), path: `v1/songs/${song.id}` });
    this.group = JSON.stringify([title, lyrics, tags]);
    const seedLabel = element("span", { className: "figures seed", title: `Made by ${song.model}` }, `seed ${seed}`);
    this.row = element(
      "li",
      { className: "take" },
      this.#play,
      element("div", { className: "take-words" }, this.#name, seedLabel, this.#state, this.#progress),
      element("div", { className: "take-actions" }, this.#save, this.#reuse, this.#remove),
      this.#failure,
      this.#problem,
    );
  }

  /** `number` is its place in its group. */
  show(number = this.number) {
    const { song } = this;
    const name = `take ${(this.number = number)}`;
    const isCurrent = player.take === this;
    const isWaste = song.status === "failed" || song.status === "cancelled";
    this.row.ariaCurrent = isCurrent;
    setText(this.#name, `Take ${number}`);
    setText(this.#state, stateOf(song));
    setText(this.#failure, song.error ? sentence(song.error) : "");
    Object.assign(this.#progress, { ariaLabel: `Progress of ${name}`, hidden: song.status !== "running" });
    // A song's length is not known until it ends, so the bar runs to the limit. Writing and rendering each fill half.
    this.#progress.value = (song.seconds + song.playable_seconds) / (2 * song.request.max_seconds || 1);

    if (isCurrent && player.isPlaying) setIcon(this.#play, "pause", `Pause ${name}`);
    else setIcon(this.#play, "play", `Play ${name}`);
    if (song.finished_at) setIcon(this.#save, "save", `Download ${name}`);
    else setIcon(this.#save, "cancel", `Cancel ${name}`);
    setIcon(this.#reuse, "again", `Reuse the settings and seed of ${name}`);
    setIcon(this.#remove, "bin", `Delete ${name}`);
    if (isWaste && [this.#play, this.#save].includes(document.activeElement)) this.#reuse.focus();
    this.#play.disabled = this.#save.disabled = isWaste;
  }

  /** Runs some work, and shows in this row why it failed. */
  attempt(work) {
    return reporting(this.#problem, work);
  }

  #button(className, work) {
    return button({ className, onclick: () => this.attempt(work) });
  }

  async #download() {
    const { seed, format } = this.song.request;
    download(await requestBlob(`${this.path}/audio`), `${[...this.title].slice(0, 50).join("")}-${seed}.${format}`);
  }

  async #cancel() {
    if (player.take === this) player.close();
    await request(`${this.path}/cancel`, { method: "POST" });
    await this.actions.refresh();
  }

  async #delete() {
    if (!(await confirmDeleting(`Take ${this.number} of “${this.title}”, with seed ${this.song.request.seed},`)))
      return;
    if (player.take === this) player.close();
    await request(this.path, { method: "DELETE" });
    await this.actions.refresh();
    announce("Deleted.");
  }
}
