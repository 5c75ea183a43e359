// Requests to the server. Paths are relative, so that the page works under a proxy's prefix.
import { sentence } from "./dom.js";
import { currentKey, keyHeaders, replaceKey } from "./key.js";

const UNREACHABLE = "The server cannot be reached. Check your connection, and that Motet is still running.";

/** Waits for something from the network, and words its failure. */
export async function arriving(promise) {
  try {
    return await promise;
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error(UNREACHABLE);
  }
}

/** A refusal that is not in the server's own shape comes from a proxy. */
async function refusal(response) {
  const { status } = response;
  const said = (await response.json().catch(() => null))?.error?.message;
  let message = `The request was refused on its way to Motet, with status ${status}.`;
  if (said) message = sentence(said);
  else if (status === 413) message = "That is too large for the proxy in front of Motet. Try a smaller file.";
  else if (status >= 502) message = "Motet did not answer the proxy in front of it. Try again in a moment.";
  return Object.assign(new Error(message), { status });
}

/** Gives a successful response, asking for the key if need be, or throws an error that is fit to show. */
export async function request(path, { json, ...options } = {}) {
  if (json) options = { method: "POST", body: JSON.stringify(json), ...options };
  for (;;) {
    const key = currentKey();
    const headers = { ...keyHeaders(), ...(json && { "Content-Type": "application/json" }) };
    const response = await arriving(fetch(path, { ...options, headers }));
    if (response.ok) return response;
    if (response.status !== 401) throw await refusal(response);
    await replaceKey(key);
  }
}

export const requestJson = async (path, options) => arriving((await request(path, options)).json());

export const requestBlob = async (path, options) => arriving((await request(path, options)).blob());

/** Posts a form. An array's items each become a field. */
export function upload(path, fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) for (const item of [value].flat()) body.append(name, item);
  return requestJson(path, { method: "POST", body, signal });
}
