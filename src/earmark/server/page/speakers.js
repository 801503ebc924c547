// Who is enrolled, and tidying them up.

import { call, named } from "./api.js";
import { $, ask, avatar, clock, counted, dateAndTime, el, label, line, report, seconds, tint } from "./dom.js";

const SHOWN = 100;
const section = $("#speakers");
const findings = $("#findings");
export let speakers = null;
export let readOnly = false; // Whether the token can only ask, so that there is no list.

export async function refresh() {
  const latest = await call("GET", "speakers").catch((error) => {
    if (error.status !== 403) throw error;
  });
  readOnly = !latest;
  document.body.classList.toggle("read-only", readOnly);
  if (readOnly) return;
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
  details.ontoggle = async () => {
    if (!details.open) return;
    try {
      const rows = await call("GET", named("speakers", speaker));
      stored.replaceChildren(...rows.map(storedEntry));
    } catch (error) {
      stored.replaceChildren(el("li", {}, line("error", error.message)));
    }
  };
  return el("li", {}, details);
}

const fileName = (row) => row.path.split(/[/\\]/).pop();

// The id is the one that Check's findings give.
function storedFacts({ id, speech_seconds, added, start, end }) {
  const passage = (start ?? end ?? null) !== null && `${clock(start ?? 0)} to ${end ? clock(end) : "the end"}`;
  return [`Recording ${id}`, seconds(speech_seconds), passage, added && `added ${dateAndTime(added)}`].filter(Boolean);
}

function storedEntry(row) {
  const erase = el("button", { ariaLabel: `Erase recording ${row.id}, ${fileName(row)}`, onclick: () => eraseRecording(row) }, "×");
  const facts = storedFacts(row).flatMap((fact, n) => [n && " · ", el("span", {}, fact)]);
  return el("li", {}, el("div", { title: row.path }, fileName(row), el("small", {}, facts)), erase);
}

// Sends a change. `from` and `to` tell the other views of a name that it takes out of use; `to` is "" for an erasure.
async function change(done, request, { from, to, recording } = {}) {
  await report(section, "Updating…", async () => {
    await call(...request);
    if (from !== undefined) dispatchEvent(new CustomEvent("renamed", { detail: { from, to } }));
    // Findings stay on show while they are worked through, except those that this change has overtaken.
    for (const row of [...findings.children]) {
      const { speaker, other, recording: id } = row.finding ?? {};
      if (!row.finding || (from && [speaker, other].includes(from)) || (recording && id === recording)) row.remove();
    }
    await refresh();
    return line("good", done);
  });
  $("h2", section).focus(); // The button that was pressed is gone.
}

async function rename(from) {
  const input = el("input", { value: from, required: true, maxLength: 200 });
  if (!(await ask(`Rename ${from}`, el("label", {}, "New name", input), "Rename"))) return;
  const to = input.value.normalize().trim();
  change(`Renamed ${from} to ${to}.`, ["PATCH", named("speakers", from), { to }], { from, to });
}

async function merge(from) {
  const others = speakers.map((other) => other.speaker).filter((name) => name !== from);
  const options = others.map((value) => el("option", { value }, value));
  const choice = el("select", { required: true }, el("option", { value: "" }, "Choose a person…"), options);
  const warning = line("lead", `All of ${from}'s recordings go to that person, and the name ${from} goes. This cannot be undone.`);
  if (!(await ask(`Merge ${from}`, [warning, el("label", {}, "Is the same person as", choice)], "Merge", "danger"))) return;
  const to = choice.value;
  change(`Merged ${from} into ${to}.`, ["POST", named("merge", from), { into: to }], { from, to });
}

const ERASED = "The audio and what was learnt from it are erased. This cannot be undone.";

async function remove(speaker) {
  if (await ask(`Remove ${speaker}?`, line("lead", ERASED), "Remove", "danger"))
    change(`Removed ${speaker}.`, ["DELETE", named("speakers", speaker)], { from: speaker, to: "" });
}

async function eraseRecording(row) {
  const { speaker, id } = row;
  await refresh().catch(() => {}); // The warning below needs the present count.
  const last = speakers.find((other) => other.speaker === speaker)?.recordings === 1;
  const content = [
    line("lead", `${fileName(row)}: ${storedFacts(row).join(" · ")}`),
    last ? line("note", `This is the last recording of ${speaker}, so ${speaker} is removed too.`) : "",
    line("lead", ERASED),
  ];
  if (!(await ask(`Erase a recording of ${speaker}?`, content, "Erase", "danger"))) return;
  const done = last ? `Erased recording ${id}, and ${speaker} with it.` : `Erased recording ${id} of ${speaker}.`;
  change(done, ["DELETE", named("speakers", speaker), { recording: id }], { recording: id, ...(last && { from: speaker, to: "" }) });
}

$("#filter").oninput = list;
$("#check").onclick = () =>
  report(section, "Looking for mix-ups…", async () => {
    findings.replaceChildren();
    const found = await call("GET", "check");
    findings.append(...found.map(findingLine));
    if (!found.length) findings.append(line("good", "Nothing looks amiss."));
  });

const findingLine = (finding) => Object.assign(line("note", finding.message), { finding });
