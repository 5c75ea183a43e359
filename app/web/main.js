// Starts the views, and shows the one that the address names.
import { requestJson } from "./api.js";
import { startComposer } from "./composer.js";
import { byId, reporting } from "./dom.js";
import { startMasks } from "./masks.js";
import { refreshModels } from "./models.js";
import { startSpeak } from "./speak.js";
import { startTalk } from "./talk.js";
import { startTranscribe } from "./transcribe.js";

const links = [...document.querySelectorAll("nav a")];
const viewOf = (link) => byId(`${link.hash.slice(1)}-view`);

function showView() {
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    const view = viewOf(link);
    if (link !== current && !view.hidden) view.dispatchEvent(new Event("leave"));
    view.hidden = link !== current;
    link.ariaCurrent = link === current ? "page" : null;
  }
  document.title = `${current.textContent} · Motet`;
  return viewOf(current);
}

async function start() {
  const { schemas } = (await requestJson("openapi.json")).components;
  await refreshModels(); // Asks for the key, if there is one.
  for (const startView of [startComposer, startTranscribe, startTalk, startMasks]) startView(schemas);
  startSpeak(schemas, await requestJson("v1/audio/voices"));
  showView();
  addEventListener("hashchange", () => {
    showView().querySelector("h1").focus();
    scrollTo(0, 0);
  });
  // The user may be back from downloading a model. If the server is away, whatever they do next will say so.
  addEventListener("focus", () => refreshModels().catch(() => {}));
}

reporting(byId("page-problem"), start);
