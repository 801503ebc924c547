// The archive: adding recordings, naming the voices found in them, and the list that leads to each one.

import { call } from "../api.js";
import { change, giveName, nameField } from "../changes.js";
import { $, act, avatar, clock, counted, dateAndTime, el, fileName, label, line, sentence } from "../dom.js";
import { addRecording, ended, watchJobs } from "../jobs.js";
import { hearButton } from "../people.js";
import { attachSource } from "../source.js";
import { belongsTo, paired } from "../transcripts.js";

const VOICES_SHOWN = 8;
const RECORDINGS_SHOWN = 50;
const section = $("#recordings");
const naming = $("#naming");
let voices = new Map(); // These are the rows of the unnamed voices. They are kept, so that typing in one is never lost.
let unnamed = [];
let shown = VOICES_SHOWN;
let recordings = null;

async function use(files, { speaker: _, take, ...options }) {
  const { pairs, spare } = paired(files);
  const names = $("#use-names").checked;
  const jobs = pairs.map(({ recording, segments }) => addRecording(recording, { ...options, segments, enroll: names && Boolean(segments) }));
  if (pairs.length) $("#jobs").lastChild.scrollIntoView({ block: "nearest" });
  // A take exists nowhere else, and a job is lost if the server stops, so the take is kept until the archive has it.
  if (take && (await ended((await jobs[0]) ?? {}))?.state !== "done") throw new Error("The recording was not added.");
  const outcomes = [];
  for (const file of spare) outcomes.push(await addTranscript(file).catch((error) => line("error", sentence(error.message))));
  return outcomes;
}

// A transcript that comes by itself goes to the archived recording that it is named after.
async function addTranscript(segments) {
  const own = (await call("GET", "archive")).filter(({ path }) => belongsTo(segments, fileName(path)));
  if (own.length !== 1) {
    const cause = `${own.length ? "Several recordings are" : "No recording is"} named like the transcript ${segments.name}.`;
    return line("error", `${cause} Add it together with its recording, or open the recording and add it there.`);
  }
  await change(["PUT", `archive/${own[0].id}/transcript`, { segments }]);
  return line("good", `${fileName(own[0].path)} now has the words of ${segments.name}.`);
}

function voiceRow(speaker) {
  const input = nameField({ required: true, placeholder: "Who is this?", ariaLabel: `Name for ${speaker}` });
  const onsubmit = async (event) => {
    event.preventDefault();
    const next = (row.nextElementSibling ?? row.previousElementSibling)?.querySelector(".play");
    if (await act(naming, () => giveName(speaker, input.value))) next?.focus();
  };
  const about = el("span", {}, el("b", {}, label(speaker)), el("small"));
  const save = el("button", { className: "primary", ariaLabel: `Save the name for ${speaker}` }, "Save");
  const row = el("li", {}, el("form", { onsubmit }, avatar(speaker), about, hearButton(speaker, naming), input, save));
  return row;
}

function showVoices() {
  const wanted = unnamed.slice(0, shown);
  const rows = new Map(wanted.map(({ speaker }) => [speaker, voices.get(speaker) ?? voiceRow(speaker)]));
  for (const [speaker, row] of voices) if (!rows.has(speaker)) row.remove();
  voices = rows;
  for (const { speaker, appearances, speech_seconds } of wanted) {
    const row = rows.get(speaker);
    $("small", row).textContent = `${clock(speech_seconds)} in ${counted(appearances, "recording")}`;
    if (!row.isConnected) $("#voices").append(row);
  }
  $("#unnamed").textContent = unnamed.length || "";
  $("#naming .lead").textContent = unnamed.length
    ? "Listen, and type the name once: every recording gets it. If one person is here twice, give both the same name."
    : "Every voice has a name.";
  Object.assign($("#more-voices"), { hidden: unnamed.length <= shown, textContent: `Show more (${unnamed.length - shown} left)` });
}

function recordingRow({ id, path, channel, seconds, added, speakers, has_transcript }) {
  const facts = [clock(seconds), channel !== undefined && `channel ${channel}`, has_transcript ? "with words" : "no transcript", `added ${dateAndTime(added)}`];
  const names = speakers.flatMap((name, n) => [n && ", ", label(name)]);
  const content = [el("b", {}, el("bdi", {}, fileName(path))), el("span", {}, names), el("small", {}, facts.filter(Boolean).join(" · "))];
  return el("li", {}, el("a", { href: `#recording/${id}` }, content));
}

function showRecordings() {
  const wanted = $("#find-recording").value.toLowerCase();
  const found = recordings.filter(({ path }) => path.toLowerCase().includes(wanted)).reverse();
  const rest = found.length - RECORDINGS_SHOWN;
  const remark = !found.length ? "No recording has that name." : rest > 0 && `And ${rest} more: type a name to find them.`;
  $("#find-recording").hidden = recordings.length <= 8 && !wanted;
  $("#archived").replaceChildren(...found.slice(0, RECORDINGS_SHOWN).map(recordingRow), remark ? el("li", { className: "lead" }, remark) : "");
}

async function load() {
  if (section.hidden) return;
  try {
    const [latest, people] = await Promise.all([call("GET", "archive"), call("GET", "archive/people")]);
    const empty = !latest.length;
    if (empty !== (recordings?.length === 0)) $("#stored").open = empty;
    $("#steps").hidden = !empty;
    naming.hidden = $("#reading").hidden = empty;
    unnamed = people.filter(({ provisional }) => provisional);
    showVoices();
    if (JSON.stringify(latest) === JSON.stringify(recordings)) return;
    recordings = latest;
    showRecordings();
  } catch (error) {
    $(".status", section).replaceChildren(line("error", error.message));
  }
}

attachSource(section, { doing: "Adding…", use, multiple: true, atOnce: true, longest: 4 * 3600 });
section.addEventListener("show", () => Promise.all([load(), watchJobs()]));
for (const kind of ["archive", "changed", "speakers"]) addEventListener(kind, load);
$("#find-recording").oninput = showRecordings;
$("#more-voices").onclick = () => {
  shown += 4 * VOICES_SHOWN;
  showVoices();
};
