// What the views' forms have in common: their limits, their values, being busy, and taking files.
import { announce, button, element, reporting } from "./dom.js";

/** Gives number fields the ranges and defaults that the server's own description has for them. */
export function describeFields(form, schema) {
  for (const field of form.querySelectorAll("[type=number]")) {
    const rule = schema.properties[field.name];
    if (!rule) continue;
    Object.assign(field, { min: rule.minimum, max: rule.maximum, step: rule.type.includes("integer") ? 1 : "any" });
    field.placeholder ||= rule.default;
  }
}

/** The fields that are filled in, by name. */
export function valuesOf(form) {
  const read = { number: (field) => field.valueAsNumber, checkbox: (field) => field.checked };
  const filled = [...form.elements].filter((field) => field.name && field.value !== "");
  return Object.fromEntries(filled.map((field) => [field.name, read[field.type]?.(field) ?? field.value]));
}

export const problemOf = (form) => form.querySelector(".problem");

/** On submitting, runs `work(signal)` and shows that it is busy. Submitting again abandons the earlier work. */
export function onSubmit(form, doing, work) {
  const submit = form.querySelector("button.primary");
  const cancel = button({ onclick: () => (abandon(), announce("Cancelled.")) }, "Cancel");
  const busy = element("div", { className: "busy", hidden: true }, doing, cancel);
  let controller = null;

  function setBusy(isBusy) {
    const [shown, hidden] = isBusy ? [busy, submit] : [submit, busy];
    const hadFocus = hidden.contains(document.activeElement);
    shown.hidden = false;
    if (hadFocus) (isBusy ? cancel : submit).focus({ preventScroll: true });
    hidden.hidden = true;
  }

  function abandon() {
    controller?.abort();
    setBusy(false);
  }

  submit.after(busy);
  form.onsubmit = async (event) => {
    event.preventDefault();
    controller?.abort();
    const { signal } = (controller = new AbortController());
    setBusy(true);
    announce(doing);
    await reporting(problemOf(form), () => work(signal));
    if (!signal.aborted) setBusy(false);
  };
  return abandon;
}

/** Calls `take(file)` for a file that is chosen in a view, or dropped anywhere on it. */
export function onFile(view, take) {
  const chooser = view.querySelector("[type=file]");
  chooser.onchange = () => {
    if (chooser.files.length) take(chooser.files[0]);
    chooser.value = ""; // Or the same file could not be chosen twice.
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (view.hidden || !event.dataTransfer.types.includes("Files")) return;
      view.classList.toggle("dragging", type === "dragover");
      if (type === "drop" && event.dataTransfer.files.length) take(event.dataTransfer.files[0]);
    });
  }
}

// A browser would leave the page to show a file that is dropped on it.
for (const type of ["dragover", "drop"])
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());

// A browser cannot point at a faulty field that is folded away.
addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), { capture: true });
