// Enrolling, with a meter of the speech that the server has found.

import { call, complaint, named } from "../api.js";
import { $, counted, line, seconds } from "../dom.js";
import { attachSource } from "../source.js";
import { refresh, speakers } from "../speakers.js";

const input = $("#name");
const name = () => input.value.normalize().trim();
let recording = false;
let measuring = false;
let fresh = 0; // These are the seconds of speech in the take under way.

function showMeter() {
  const total = fresh + (speakers?.find(({ speaker }) => speaker === name())?.speech_seconds ?? 0);
  const { max } = Object.assign($("#gathered"), { value: total });
  $("#gathered-text").value = total < max ? `${seconds(total)} of ${max} s` : `${seconds(total)}: plenty`;
}

async function onProgress(file) {
  input.readOnly = recording = Boolean(file);
  $("#prompt").hidden = !recording;
  if (measuring) return;
  measuring = true;
  // A failed measurement only delays the meter: saving will report the cause.
  const found = file && (await call("POST", "speech", { files: [file] }).catch(() => null));
  measuring = false;
  fresh = recording ? (found?.speech_seconds ?? fresh) : 0;
  showMeter();
}

async function use(files, { speaker, ...options }) {
  const done = await call("POST", named("speakers", speaker), { files, ...options });
  await refresh().catch(() => {}); // The enrolment stands even if the list cannot be fetched.
  const repeats = done.repeats ? `, ${done.repeats} there already` : "";
  const standing = `${done.speaker} has ${seconds(done.speech_seconds)} of speech: ${done.advice}.`;
  return [
    line("good", `${counted(done.added, "recording")} added${repeats}. ${standing}`),
    ...done.notes.map(({ message }) => line("note", message)),
    ...done.failures.map((failure) => line("error", complaint(failure))),
  ];
}

function speaker() {
  input.value = name();
  input.reportValidity();
  return input.value;
}

attachSource($("#enrol"), { doing: "Learning the voice…", use, speaker, onProgress, longest: 120, multiple: true });
input.oninput = showMeter;
addEventListener("speakers", showMeter);
// The old name, left in the box, would be enrolled anew as a second person.
addEventListener("renamed", ({ detail: { from, to } }) => {
  if (name() === from) input.value = to;
});
