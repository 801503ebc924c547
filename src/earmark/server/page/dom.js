// Building the page. Strings become text nodes, so a name is never read as markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export function el(tag, { style = {}, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const [key, value] of Object.entries(style)) element.style.setProperty(key, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const percent = (probability) =>
  probability > 0.99 ? "over 99\u00a0%" : probability < 0.01 ? "under 1\u00a0%" : `${Math.round(100 * probability)}\u00a0%`;
export const seconds = (value) => `${value.toFixed(1)} s`;
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function clock(time) {
  const whole = Math.floor(time);
  const two = (value) => String(value % 60).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes}:${two(whole)}` : `${Math.floor(minutes / 60)}:${two(minutes)}:${two(whole)}`;
}

// Local time as 2027-01-31 14:05, which sorts and reads alike everywhere.
export function dateAndTime(moment, withSeconds = false) {
  const date = new Date(moment);
  const local = new Date(date - 60_000 * date.getTimezoneOffset());
  return local.toISOString().slice(0, withSeconds ? 19 : 16).replace("T", " ");
}

export const fileName = (path) => path.split(/[/\\]/).pop();
export const stem = (path) => fileName(path).replace(/\.[^.]*$/, "");

// The server's messages are clauses. One that opens with "recording" or "it" is safe to capitalise; a name is not.
export const sentence = (message) =>
  message.replace(/^(recording|it|no|not|the|a) /, (word) => word[0].toUpperCase() + word.slice(1)).replace(/(?<!\.)$/, ".");

// A person is a name, the number of a voice with no name, or null. Steps of the golden angle keep everyone's hue apart,
// and those with no name are greyish.
const hues = new Map();
export function tint(person) {
  if (person === null) return { "--tint": "var(--stranger)" };
  if (typeof person === "number") return { "--tint": `oklch(0.55 0.04 ${137.5 * person})` };
  if (!hues.has(person)) hues.set(person, 255 + 137.5 * hues.size);
  return { "--tint": `oklch(0.55 0.13 ${hues.get(person)})` };
}
addEventListener("renamed", ({ detail: { from, to } }) => hues.has(from) && !hues.has(to) && hues.set(to, hues.get(from)));

export function avatar(person) {
  const text = String(person ?? "?");
  const mark = text.match(/^(?:Speaker )?(\d{1,3})$/)?.[1] ?? [...text][0].toUpperCase();
  return el("span", { className: "avatar", ariaHidden: "true", style: tint(person) }, mark);
}

export const label = (name) => el("bdi", {}, name);

export const headline = (name, title, detail) =>
  el("div", { className: "headline" }, avatar(name), el("div", {}, el("strong", {}, title), el("p", {}, detail)));

export const line = (kind, ...content) => el("p", { className: kind }, ...content);

// Shows `doing` in a section's status while `work` runs, then what it returns or throws.
export async function report(section, doing, work) {
  const status = $(".status", section);
  const waiting = line("busy", doing);
  status.replaceChildren(doing && waiting);
  let outcome;
  try {
    outcome = (await work()) ?? [];
  } catch (error) {
    outcome = line("error", error.message);
  }
  if (waiting.isConnected || !doing) status.replaceChildren(...[outcome].flat());
}

// Makes one of the changes of changes.js, and says how it went in a section's status. Resolves to whether it was made.
export async function act(section, work) {
  const status = $(".status", section);
  let done;
  $(".outcome", status)?.remove();
  const waiting = status.appendChild(line("busy updating", "Updating…"));
  try {
    done = await work();
    if (done) status.prepend(line("good outcome", done));
  } catch (error) {
    status.prepend(line("error outcome", sentence(error.message)));
    status.scrollIntoView({ block: "nearest" });
  }
  waiting.remove();
  // The button that was pressed may be gone.
  if (document.activeElement === document.body) $("h2, h3", section).focus({ preventScroll: true });
  return Boolean(done);
}

// A modal question. Resolves to whether it was confirmed.
export function ask(title, content, action, kind = "primary") {
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const actions = el("div", { className: "actions" }, cancel, el("button", { className: kind, value: "yes" }, action));
  const dialog = el("dialog", { ariaLabel: title }, el("form", { method: "dialog" }, el("h2", {}, title), content, actions));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const asFile = (value) => new Blob([JSON.stringify(value, null, 2)], { type: "application/json" });

// An <audio> or <img> that shows a blob, and lets go of it when `forget` clears its container.
export const media = (tag, blob, properties) => el(tag, { ...properties, src: URL.createObjectURL(blob) });

export function forget(container) {
  for (const element of container.querySelectorAll("audio, img")) URL.revokeObjectURL(element.src);
  container.replaceChildren();
}
