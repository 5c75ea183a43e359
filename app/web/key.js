// The server's API key: asking for it, keeping it, and the two forms in which it travels.
import { byId } from "./dom.js";
import { keep, recall } from "./storage.js";

const dialog = byId("key-dialog");
const form = dialog.querySelector("form");
const forget = byId("forget-key");
let key = recall("key");
let asking = null;

export const currentKey = () => key;

/** A header holds bytes, so the key goes as its UTF-8. */
export const keyHeaders = () =>
  key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};

/** A WebSocket cannot have headers of our own, and a protocol's name cannot hold brackets. */
export const keyProtocols = () =>
  key ? [`openai-insecure-api-key.${encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29")}`] : [];

/** Resolves once there is another key to try. All the requests that were refused share one question. */
export function replaceKey(refused) {
  if (refused !== key) return Promise.resolve();
  asking ??= new Promise((resolve) => {
    form.querySelector(".problem").textContent = key
      ? "The server did not accept that key. Check it, and try again."
      : "";
    form.onsubmit = (event) => {
      event.preventDefault();
      key = form.elements.key.value.trim();
      keep("key", key, { lasting: form.elements.remember.checked });
      form.elements.key.value = "";
      forget.hidden = false;
      asking = null;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

// Nothing works without the key, so Escape does not dismiss the question.
dialog.onclose = () => asking && !dialog.open && dialog.showModal();

forget.hidden = !key;
forget.onclick = () => {
  keep("key", null);
  location.reload();
};
