// The server's songs, grouped into takes of the same title, lyrics and tags.
// They are polled, since a stream for each would use up the six connections that a browser allows.
import { requestJson } from "./api.js";
import { announce, byId, element, setChildren, setText } from "./dom.js";
import { player } from "./player.js";
import { Take, titleOf } from "./take.js";

const BUSY_MS = 500;
const IDLE_MS = 5000;

let takes = new Map(); // By the song's id.
let cards = new Map(); // By the group's key.
let pages = 1;
let round = 0;
let timer;
let actions;

async function fetchSongs() {
  const songs = [];
  let page = { has_more: true };
  for (let n = 0; n < pages && page.has_more; n++) {
    page = await requestJson(n ? `v1/songs?after=${songs.at(-1).id}` : "v1/songs");
    songs.push(...page.data);
  }
  return { songs, hasMore: page.has_more };
}

function newCard(song) {
  const { lyrics, tags } = song.request;
  const header = element(
    "header",
    {},
    element("h3", { dir: "auto" }, titleOf(song)),
    element("span", { className: "song-tags", dir: "auto" }, tags),
    element("time", { className: "hint" }),
  );
  const words = element(
    "details",
    { hidden: !lyrics },
    element("summary", {}, "Lyrics"),
    element("p", { dir: "auto" }, lyrics),
  );
  return element("article", { className: "card song" }, header, words, element("ol"));
}

/** `group` has the newest first. */
function showGroup(card, group) {
  const date = new Date(group[0].song.created_at * 1000);
  setText(card.querySelector("time"), date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" }));
  const inOrder = [...group].reverse();
  inOrder.forEach((take, i) => take.show(i + 1));
  setChildren(
    card.querySelector("ol"),
    inOrder.map((take) => take.row),
  );
}

function show(songs) {
  const hadFocus = byId("history").contains(document.activeElement);
  takes = new Map(songs.map((song) => [song.id, takes.get(song.id) ?? new Take(song, actions)]));
  const groups = new Map();
  const ended = [];
  for (const song of songs) {
    const take = takes.get(song.id);
    if (song.finished_at && !take.song.finished_at) ended.push(take);
    take.song = song;
    if (!groups.has(take.group)) groups.set(take.group, []);
    groups.get(take.group).push(take);
  }
  cards = new Map([...groups].map(([key, group]) => [key, cards.get(key) ?? newCard(group[0].song)]));
  for (const [key, group] of groups) showGroup(cards.get(key), group);
  setChildren(byId("history"), [...cards.values()]);

  byId("no-songs").hidden = songs.length > 0;
  byId("compare-hint").hidden = groups.size === songs.length;
  if (player.take && !takes.has(player.take.song.id)) player.close();
  player.show();
  if (hadFocus && !byId("history").contains(document.activeElement))
    byId("history-heading").focus({ preventScroll: true });
  if (ended.length)
    announce(ended.map(({ song, number }) => `${titleOf(song)}, take ${number}: ${song.status}.`).join(" "));
}

export async function refreshHistory() {
  const mine = ++round;
  clearTimeout(timer);
  const { songs, hasMore, problem = "" } = await fetchSongs().catch((error) => ({ problem: error.message }));
  if (mine !== round) return;
  setText(byId("history-problem"), problem);
  if (songs) {
    show(songs);
    byId("older").hidden = !hasMore;
  }
  if (!document.hidden)
    timer = setTimeout(refreshHistory, songs?.some((song) => !song.finished_at) ? BUSY_MS : IDLE_MS);
}

/** `reuse(song)` puts a take's settings in the form. */
export function startHistory(reuse) {
  actions = { reuse, refresh: refreshHistory };
  player.onChange = () => takes.forEach((take) => take.show());
  byId("older").onclick = () => {
    pages++;
    refreshHistory();
  };
  document.addEventListener("visibilitychange", () => document.hidden || refreshHistory());
  refreshHistory();
}
