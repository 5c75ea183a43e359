// What the page keeps in the browser. A browser may forbid that, and then the page does without.

const PREFIX = `motet.1:${location.pathname}:`; // With the format's version. Servers may share a host.

export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(PREFIX + name) ?? localStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

/** For as long as the tab lasts, unless it is `lasting`. Null forgets. */
export function keep(name, value, { lasting = false } = {}) {
  try {
    for (const storage of [sessionStorage, localStorage]) storage.removeItem(PREFIX + name);
    if (value !== null) (lasting ? localStorage : sessionStorage).setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // It is forbidden, or full.
  }
}
