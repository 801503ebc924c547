// Who is enrolled, and tidying them up.

import { call, named } from "./api.js";
import { $, ask, avatar, counted, el, label, line, report, seconds, tint } from "./dom.js";

const SHOWN = 100;
const section = $("#speakers");
export let speakers = null;

export async function refresh() {
  const latest = await call("GET", "speakers");
  if (JSON.stringify(latest) === JSON.stringify(speakers)) return;
  speakers = latest;
  for (const { speaker } of speakers) tint(speaker);
  $("#count").textContent = speakers.length || "";
  $("#check").hidden = !speakers.length;
  $("#filter").hidden = speakers.length <= 8 && !$("#filter").value;
  $("#names").replaceChildren(...speakers.map(({ speaker }) => el("option", { value: speaker })));
  list();
  dispatchEvent(new Event("speakers"));
}

function list() {
  const wanted = $("#filter").value.toLowerCase();
  const found = speakers.filter(({ speaker }) => speaker.toLowerCase().includes(wanted));
  const rest = found.length - SHOWN;
  const remark = !speakers.length
    ? "Nobody yet. Enrol a voice, and it will appear here."
    : !found.length
      ? "Nobody by that name."
      : rest > 0 && `And ${rest} more: search to find them.`;
  $("#roster").replaceChildren(...found.slice(0, SHOWN).map(entry), remark ? el("li", { className: "lead" }, remark) : "");
}

function entry({ speaker, recordings, speech_seconds }) {
  const facts = el("small", {}, `${seconds(speech_seconds)} of speech, ${counted(recordings, "recording")}`);
  const stored = el("ul", { className: "stored" });
  const actions = el(
    "div",
    { className: "actions" },
    el("button", { onclick: () => rename(speaker) }, "Rename"),
    speakers.length > 1 && el("button", { onclick: () => merge(speaker) }, "Merge"),
    el("button", { className: "danger", onclick: () => remove(speaker) }, "Remove"),
  );
  const summary = el("summary", {}, avatar(speaker), el("span", {}, el("b", {}, label(speaker)), facts));
  const details = el("details", { name: "speaker" }, summary, stored, actions);
  details.ontoggle = () =>
    details.open &&
    report(section, "", async () => {
      const rows = await call("GET", named("speakers", speaker));
      stored.replaceChildren(...rows.map((row) => storedEntry(speaker, row)));
    });
  return el("li", {}, details);
}

function storedEntry(speaker, row) {
  const file = row.path.split(/[/\\]/).pop();
  const erase = el("button", { ariaLabel: `Erase ${file}`, onclick: () => remove(speaker, row) }, "×");
  return el("li", {}, el("span", { title: row.path }, file), el("small", {}, seconds(row.speech_seconds)), erase);
}

async function change(done, ...request) {
  await report(section, "Updating…", async () => {
    await call(...request);
    await refresh();
    return line("good", done);
  });
  $("h2", section).focus(); // the button that was pressed is gone
}

async function rename(speaker) {
  const input = el("input", { value: speaker, required: true, maxLength: 200 });
  if (await ask(`Rename ${speaker}`, el("label", {}, "New name", input), "Rename"))
    change(`Renamed ${speaker} to ${input.value}.`, "PATCH", named("speakers", speaker), { to: input.value });
}

async function merge(speaker) {
  const others = speakers.map((other) => other.speaker).filter((name) => name !== speaker);
  const choice = el("select", {}, others.map((value) => el("option", { value }, value)));
  if (await ask(`Merge ${speaker}`, el("label", {}, "Is the same person as", choice), "Merge"))
    change(`Merged ${speaker} into ${choice.value}.`, "POST", named("merge", speaker), { into: choice.value });
}

async function remove(speaker, stored) {
  const what = stored ? `${stored.path} from ${speaker}` : speaker;
  const warning = line("lead", "The audio and what was learnt from it are erased. This cannot be undone.");
  if (await ask(`Remove ${what}?`, warning, "Remove", "danger"))
    change(`Removed ${what}.`, "DELETE", named("speakers", speaker), stored ? { recording: stored.id } : {});
}

$("#filter").oninput = list;
$("#check").onclick = () =>
  report(section, "Looking for mix-ups…", async () => {
    const findings = await call("GET", "check");
    return findings.length ? findings.map(({ message }) => line("note", message)) : line("good", "Nothing looks amiss.");
  });
