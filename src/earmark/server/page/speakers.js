// The list of speakers beside every view, and Check.

import { call, named } from "./api.js";
import { eraseRecording, merge, moveRecording, remove, rename } from "./changes.js";
import { $, act, avatar, clock, counted, dateAndTime, el, fileName, label, line, report, seconds } from "./dom.js";
import { findingLine } from "./findings.js";
import { hearButton, speakers } from "./people.js";

const SHOWN = 100;
const section = $("#speakers");
const findings = $("#findings");
const button = (text, work, properties) => el("button", { onclick: () => act(section, work), ...properties }, text);

function list() {
  const wanted = $("#filter").value.toLowerCase();
  const found = speakers.filter(({ speaker }) => speaker.toLowerCase().includes(wanted));
  const rest = found.length - SHOWN;
  const remark = !speakers.length
    ? "Nobody yet. People appear here once you add a recording or enrol a voice."
    : !found.length
      ? "Nobody by that name."
      : rest > 0 && `And ${rest} more: search to find them.`;
  $("#count").textContent = speakers.length || "";
  $("#check").hidden = !speakers.length;
  $("#filter").hidden = speakers.length <= 8 && !wanted;
  $("#roster").replaceChildren(...found.slice(0, SHOWN).map(entry), remark ? el("li", { className: "lead" }, remark) : "");
}

function entry({ speaker, recordings, speech_seconds }) {
  const facts = el("small", {}, `Enrolled: ${Math.round(speech_seconds)} s, ${counted(recordings, "recording")}`);
  const stored = el("ul", { className: "stored" });
  const actions = el(
    "div",
    { className: "actions" },
    hearButton(speaker, section),
    el("button", { onclick: () => (location.hash = `search/${encodeURIComponent(speaker)}`) }, "Find turns"),
    button("Rename", () => rename(speaker)),
    speakers.length > 1 && button("Merge", () => merge(speaker)),
    button("Remove", () => remove(speaker), { className: "danger" }),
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

// The id is the one that Check's findings give.
function storedFacts({ id, speech_seconds, added, start, end }) {
  const passage = (start ?? end ?? null) !== null && `${clock(start ?? 0)} to ${end ? clock(end) : "the end"}`;
  return [`Recording ${id}`, seconds(speech_seconds), passage, added && `added ${dateAndTime(added)}`].filter(Boolean);
}

function storedEntry(row) {
  const { speaker, id } = row;
  const name = fileName(row.path);
  const about = `${name}: ${storedFacts(row).join(" · ")}`;
  const facts = storedFacts(row).flatMap((fact, n) => [n && " · ", el("span", {}, fact)]);
  return el(
    "li",
    {},
    el("div", { title: row.path }, name, el("small", {}, facts)),
    button("Move", () => moveRecording(speaker, id, about), { ariaLabel: `Move recording ${id}, ${name}` }),
    button("×", () => eraseRecording(speaker, id, about), { ariaLabel: `Erase recording ${id}, ${name}` }),
  );
}

addEventListener("speakers", list);
addEventListener("changed", () => $(".good", findings)?.remove());
$("#filter").oninput = list;
$("#check").onclick = () =>
  report(section, "Looking for mix-ups…", async () => {
    findings.replaceChildren();
    const found = await call("GET", "check");
    findings.append(...found.map((finding) => findingLine(finding, section)));
    if (!found.length) findings.append(line("good", "Nothing looks amiss."));
  });
