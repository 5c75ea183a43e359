// Making and changing elements. Strings only ever become text nodes, so nothing that is shown can act as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

export const button = (properties, ...children) => element("button", { type: "button", ...properties }, ...children);

/** Gives a button an icon in place of its words. */
export function setIcon(target, name, label) {
  target.title = target.ariaLabel = label;
  if (target.dataset.icon !== name) target.replaceChildren(icon(name));
  target.dataset.icon = name;
}

/** Text that has not changed is left alone, so that it stays selected and is not read out again. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Moves as few children as it can, since one that is moved loses the focus. */
export function setChildren(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  for (const [i, child] of children.entries())
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
}

export function showNotices(container, notices = []) {
  container.replaceChildren(...notices.map((notice) => element("p", { className: "notice" }, sentence(notice))));
}

/** For screen readers. */
export function announce(news) {
  byId("news").textContent = news;
}

/** On a phone the results lie below the form, out of sight. */
export function reveal(target) {
  if (target.getBoundingClientRect().top > innerHeight * 0.6) target.scrollIntoView({ block: "start" });
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Runs some work, and shows in `place` why it failed. */
export async function reporting(place, work) {
  place.textContent = "";
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    place.textContent = error.message;
    place.scrollIntoView({ block: "nearest" });
  }
}

/** The server's messages begin in lower case. One that begins with a name, or ends in a command, is left so. */
export function sentence(message) {
  const opened = message.replace(/^[a-z]+(?=[ ,])/, (word) => word[0].toUpperCase() + word.slice(1));
  return /[.!?]$|motet /.test(opened) ? opened : `${opened}.`;
}

export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** A file's name without its extension. */
export const stem = (name) => name.replace(/(?<=.)\.\w+$/, "");
