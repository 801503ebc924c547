// Recordings on their way into the archive: first this page's uploads, and then the server's jobs.
//
// The server keeps the jobs, so they show again after a reload. The event "archive" tells that one has ended.

import { call } from "./api.js";
import { $, clock, el, line, sentence } from "./dom.js";
import { refresh } from "./people.js";

const POLL = 700; // milliseconds
const list = $("#jobs");
const rows = new Map(); // These are the rows of the server's jobs, by id.
const inHand = ({ state }) => state === "waiting" || state === "running";
let jobs = [];
let uploads = 0;
let sending = Promise.resolve();
let timer;

class Row {
  text = el("small");
  bar = el("progress");
  button = el("button");
  notes = el("div");

  constructor(name) {
    this.name = name;
    this.bar.ariaLabel = name;
    const top = el("div", { className: "row" }, el("div", {}, el("bdi", {}, name), this.text), this.button);
    this.element = el("li", {}, top, this.bar, this.notes);
  }

  // `part` is from 0 to 1, or NaN for work of unknown length, or null for no bar.
  show(text, part = null, action = "Cancel") {
    this.text.textContent = text;
    this.bar.hidden = part === null;
    if (Number.isFinite(part)) this.bar.value = part;
    else this.bar.removeAttribute("value");
    if (this.button.textContent !== action) Object.assign(this.button, { textContent: action, ariaLabel: `${action} ${this.name}` });
  }
}

function showJob(job) {
  const { id, state, seconds, seconds_read } = job;
  if (!rows.has(id)) rows.set(id, new Row(job.path));
  const row = rows.get(id);
  if (!row.element.isConnected) list.insertBefore(row.element, $(".upload", list));
  if (row.state !== state) row.notes.replaceChildren(...job.notes.map((note) => line("note", note)), job.error ? line("error", sentence(job.error)) : "");
  row.state = state;
  if (state === "waiting") row.show("Waiting its turn on the server");
  else if (state !== "running") row.show({ done: job.added ? "Added" : "It was here already", failed: "Not added", cancelled: "Cancelled" }[state], null, "Clear");
  else if (row.cancelled) row.show("Cancelling…", NaN);
  else if (seconds && seconds_read > seconds - 1) row.show("Matching the voices…", NaN);
  else row.show(`Finding who speaks: ${clock(seconds_read)}${seconds ? ` of ${clock(seconds)}` : ""}`, seconds ? seconds_read / seconds : NaN);
  // A recording that went in with nothing to say about it is shown by the list of recordings instead.
  row.element.hidden = state === "done" && job.added && !job.notes.length;
  row.button.onclick = async () => {
    row.cancelled = true;
    await call("DELETE", `jobs/${id}`).catch(() => {}); // The list shows whether it worked.
    await watchJobs();
  };
}

// Shows the server's jobs, and goes on doing so for as long as any is in hand.
export async function watchJobs() {
  const latest = await call("GET", "jobs").catch(() => null);
  clearTimeout(timer);
  $("#lost").hidden = Boolean(latest) || !jobs.some(inHand);
  if (latest) {
    const before = new Map(jobs.map((job) => [job.id, job]));
    const present = new Map(latest.map((job) => [job.id, job.path]));
    for (const [id, row] of rows) {
      if (present.get(id) === row.name) continue;
      rows.delete(id);
      if (inHand(row) && !row.cancelled) abandon(row, "The server was restarted before it was done. Add it again.");
      else row.element.remove();
    }
    (jobs = latest).forEach(showJob);
    if (jobs.some(({ id, state }) => !inHand({ state }) && before.get(id)?.state !== state)) {
      await refresh().catch(() => {});
      dispatchEvent(new Event("archive"));
    }
  }
  if (jobs.some(inHand)) timer = setTimeout(watchJobs, POLL);
}

function abandon(row, message) {
  row.show("Not added", null, "Clear");
  row.notes.replaceChildren(line("error", message));
  row.button.onclick = () => row.element.remove();
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// A full queue has room again only when a job ends, and each try would send the whole file.
async function room(signal) {
  const waiting = jobs.filter(inHand).length;
  do await pause(2000);
  while (!signal.aborted && waiting && jobs.filter(inHand).length >= waiting);
}

// Uploads a recording after those before it. Resolves to its job, or to null if the server has not taken it.
export function addRecording(recording, options) {
  const row = new Row(recording.name);
  const controller = new AbortController();
  const { signal } = controller;
  row.element.className = "upload";
  row.show("Waiting to be sent; keep this page open");
  row.button.onclick = () => {
    controller.abort();
    row.element.remove();
  };
  list.append(row.element);
  uploads++;
  const onProgress = (part) => row.show("Sending; keep this page open", part);

  async function send() {
    while (!signal.aborted) {
      try {
        return await call("POST", "discover", { files: [recording], ...options, signal, onProgress });
      } catch (error) {
        if (error.status !== 503) throw error;
        row.show("Waiting for room on the server; keep this page open");
        await room(signal);
      }
    }
  }

  sending = sending.then(async () => {
    try {
      const job = await send();
      if (!job) return null;
      row.element.remove();
      await watchJobs();
      return job;
    } catch (error) {
      abandon(row, sentence(error.message));
      return null;
    } finally {
      uploads--;
    }
  });
  return sending;
}

// Resolves to a job as it ends, or to nothing if the server has lost it.
export async function ended({ id }) {
  const find = () => jobs.find((job) => job.id === id);
  while (find() && inHand(find())) await pause(POLL);
  return find();
}

addEventListener("beforeunload", (event) => uploads && event.preventDefault());
