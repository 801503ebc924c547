// Searching the archive by person and by words. The address is #search, or #search/NAME.

import { call, saveButton } from "../api.js";
import { who } from "../conversation.js";
import { $, avatar, clock, counted, el, fileName, line, report, tint } from "../dom.js";
import { speakers } from "../people.js";

const TURNS_SHOWN = 200;
const BARS_SHOWN = 12;
const section = $("#search");
const result = $(".result", section);
const person = $("#person");
let latest; // This is the last search that was sent, so that a slower one before it is not shown.

function listPeople(chosen = person.value) {
  const names = speakers.map(({ speaker }) => speaker);
  person.replaceChildren(el("option", { value: "" }, "Anyone"), ...names.map((value) => el("option", { value }, value)));
  person.value = names.includes(chosen) ? chosen : "";
}

function marked(text, words) {
  if (!words) return text;
  const pattern = new RegExp(`(${words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, " ")})`, "i");
  return text.split(pattern).map((part, n) => (n % 2 ? el("mark", {}, part) : part));
}

function turnRow(turn, words) {
  const { speaker, voice, path, recording, start, text } = turn;
  const place = el("span", { className: "muted" }, el("bdi", {}, fileName(path)), ` at ${clock(start)}`);
  const link = el("a", { className: "hear", href: `#recording/${recording}/${start}` }, el("b", {}, who(turn, "Unknown voice")), place);
  return el("li", { style: tint(speaker ?? voice) }, avatar(speaker ?? voice), link, text && el("p", { dir: "auto" }, marked(text, words)));
}

// One person's speech is shown by recording, and everyone's by person.
function talkTime(rows, speaker) {
  const groups = Map.groupBy(rows, (row) => (speaker ? row.recording : row.speaker));
  const totals = [...groups.values()].map((own) => ({ ...own[0], total: own.reduce((sum, row) => sum + row.speech_seconds, 0) }));
  totals.sort((first, second) => second.total - first.total);
  const bar = (row) =>
    el(
      "li",
      { style: tint(row.speaker) },
      speaker ? el("bdi", {}, fileName(row.path)) : row.speaker === null ? el("i", {}, "Unknown voices") : el("bdi", {}, row.speaker),
      el("span", { className: "track" }, el("i", { style: { width: `${(100 * row.total) / totals[0].total}%` } })),
      el("span", { className: "muted" }, clock(row.total), speaker && ` · ${Math.round(100 * row.share)} %`),
    );
  const save = saveButton(section, "Talk time as CSV", "talk time.csv", ["GET", "talk-time", { speaker, format: "csv" }]);
  return [
    el("div", { className: "row" }, el("h3", {}, "Talk time"), save),
    el("ol", { className: "candidates", ariaLabel: "Talk time" }, totals.slice(0, BARS_SHOWN).map(bar)),
    totals.length > BARS_SHOWN ? line("lead", `And ${totals.length - BARS_SHOWN} more, which the CSV has.`) : "",
  ];
}

async function search() {
  const query = (latest = { speaker: person.value || undefined, words: $("#words").value.normalize().trim() || undefined });
  const { speaker, words } = query;
  const [turns, times] = await Promise.all([
    call("GET", "search", { ...query, limit: TURNS_SHOWN + 1 }),
    words ? [] : call("GET", "talk-time", { speaker }),
  ]);
  if (query !== latest) return;
  if (!turns.length) {
    const why = words ? "Words are found only in recordings that were added with a transcript." : "";
    return result.replaceChildren(line("note", `Nothing was found. ${why} `, !words && el("a", { href: "#recordings" }, "Add recordings"), !words && " to search them."));
  }
  const save = ([format, text]) => saveButton(section, text, `${speaker ?? "search"}.${format}`, ["GET", "search", { ...query, format }]);
  result.replaceChildren(
    ...(times.length ? talkTime(times, speaker) : []),
    el("h3", {}, turns.length > TURNS_SHOWN ? `The first ${TURNS_SHOWN} turns; a download has them all` : counted(turns.length, "turn")),
    el("ol", { className: "turns", ariaLabel: "Turns found" }, turns.slice(0, TURNS_SHOWN).map((turn) => turnRow(turn, words))),
    el("div", { className: "actions saving" }, el("b", {}, "Download"), Object.entries({ txt: "Text", csv: "CSV" }).map(save)),
  );
}

const run = () => section.hidden || report(section, "Searching…", search);

section.addEventListener("show", ({ detail: [name] }) => {
  if (name) $("#words").value = "";
  listPeople(name);
  run();
});
$("form", section).onsubmit = (event) => {
  event.preventDefault();
  run();
};
person.onchange = () => {
  history.replaceState(null, "", person.value ? `#search/${encodeURIComponent(person.value)}` : "#search");
  run();
};
addEventListener("renamed", ({ detail: { from, to } }) => {
  if (person.value === from) person.replaceChildren(el("option", { value: to }, to));
});
addEventListener("speakers", () => listPeople());
for (const kind of ["archive", "changed"]) addEventListener(kind, run);
