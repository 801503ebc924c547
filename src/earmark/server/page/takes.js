// Takes: recordings from the microphone, which exist nowhere else until they are sent or saved.
//
// Each second of a take goes into the browser's IndexedDB as it is recorded, so that it outlives a reload or a crash.
// It is deleted from there as soon as the take is used, saved or discarded.

import { $, dateAndTime, download, el, label } from "./dom.js";

const EXTENSIONS = { "audio/webm": "webm", "audio/ogg": "ogg", "audio/mp4": "m4a" };
const held = new Set();

// For each view's id, the function that sends a take. `attachSource` fills this in.
export const senders = new Map();

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("earmark");
  opening.onupgradeneeded = () => opening.result.createObjectStore("parts", { keyPath: ["started", "index"] });
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
}).catch(() => null);

// Where the browser refuses storage, a take is still held in memory, and the page still warns before it is left.
const stored = async (mode) => (await database)?.transaction("parts", mode).objectStore("parts");

export class Take {
  parts = [];
  row = el("li", { className: "note" });

  // `view` is the id of the view that records it, and `speaker` is the name to enrol it under, if any.
  constructor(view, speaker, started = Date.now()) {
    Object.assign(this, { view, speaker, started });
    held.add(this);
  }

  get file() {
    const type = this.parts[0]?.type ?? "";
    const when = dateAndTime(this.started, true).replaceAll(":", ".");
    return new File(this.parts, `microphone ${when}.${EXTENSIONS[type.split(";")[0]] ?? "webm"}`, { type });
  }

  async add(data) {
    const { view, speaker, started } = this;
    const index = this.parts.push(data) - 1;
    (await stored("readwrite"))?.put({ view, speaker, started, index, data });
  }

  rename(speaker) {
    this.speaker = speaker;
    for (const data of this.parts.splice(0)) this.add(data);
    if (this.row.isConnected) $("bdi", this.row).textContent = speaker;
  }

  async release() {
    held.delete(this);
    this.row.remove();
    (await stored("readwrite"))?.delete(IDBKeyRange.bound([this.started, 0], [this.started, Infinity]));
  }

  // Lists the take above every view, with `remark` saying what became of it and `action` labelling the button that
  // sends it. A take that is on its way has no such button.
  offer(remark, action) {
    const send = () => {
      location.hash = this.view;
      senders.get(this.view)(this);
    };
    const save = () => {
      download(this.file, this.file.name);
      this.offer("A copy is in your downloads, so this one can be discarded.", action);
      this.saved = true;
    };
    const discard = () => (this.saved || confirm("Discard this recording? It is kept nowhere else.")) && this.release();
    const whose = this.speaker ? [" of ", label(this.speaker)] : [];
    this.row.replaceChildren(
      el("p", {}, el("b", {}, "Recording", whose, `, ${dateAndTime(this.started, true)}. `), remark),
      el(
        "div",
        { className: "actions" },
        action && el("button", { onclick: send }, action),
        el("button", { onclick: save }, "Save"),
        action !== null && el("button", { className: "danger", onclick: discard }, "Discard"),
      ),
    );
    if (held.has(this) && !this.row.isConnected) $("#takes").append(this.row);
  }
}

export async function restoreTakes() {
  const reading = (await stored("readonly"))?.getAll();
  if (!reading) return;
  reading.onsuccess = () => {
    for (const [started, parts] of Map.groupBy(reading.result, (part) => part.started)) {
      const take = new Take(parts[0].view, parts[0].speaker, started);
      take.parts = parts.map(({ data }) => data);
      take.offer("This browser kept it from an earlier visit.", "Try again");
    }
  };
}

// A take follows its speaker through a rename or a merge, or it would enrol the old name anew.
addEventListener("renamed", ({ detail: { from, to } }) => {
  for (const take of held) if (take.speaker === from && to) take.rename(to);
});
addEventListener("beforeunload", (event) => [...held].some((take) => !take.saved) && event.preventDefault());
