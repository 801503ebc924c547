// Enrolling, with a meter of the speech that the server has found.

import { call, complaint, named } from "../api.js";
import { $, act, ask, counted, el, forget, line, media, seconds } from "../dom.js";
import { findingLine } from "../findings.js";
import { refresh, speakers } from "../people.js";
import { attachSource, field } from "../source.js";

const section = $("#enrol");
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

const passageFields = (properties) => [
  field("start", "From, as 1:15", "the start", properties),
  field("end", "To", "the end", properties),
];

// A recording of several people is refused with each voice's times, and can then be enrolled in part.
function failureLine(failure, file, speaker, options) {
  const message = complaint(failure);
  if (!file || !/holds \d+ voices/.test(failure.error)) return line("error", message);
  async function enrolPassage() {
    const fields = passageFields({ pattern: "[\\d:.]+" });
    const content = el("div", {}, line("lead", message), media("audio", file, { controls: true }), fields);
    const confirmed = await ask(`When does ${speaker} speak alone?`, content, "Enrol");
    const [start, end] = fields.map(({ control }) => control.value || undefined);
    forget(content);
    if (confirmed) row.replaceWith(...(await use([file], { ...options, speaker, start, end })));
  }
  const button = el("button", { onclick: () => act(section, enrolPassage) }, "Choose a passage");
  const row = el("div", { className: "error" }, el("p", {}, message), el("div", { className: "actions" }, button));
  return row;
}

async function use(files, { speaker, take, ...options }) {
  const failed = (failure) => failureLine(failure, files.find((file) => file.name === failure.path), speaker, options);
  let done;
  try {
    done = await call("POST", named("speakers", speaker), { files, ...options });
  } catch (error) {
    if (take || !error.failures) throw error; // A take that fails must be kept.
    return error.failures.map(failed);
  }
  await refresh().catch(() => {}); // The enrolment stands even if the list cannot be fetched.
  const repeats = done.repeats ? `, ${done.repeats} there already` : "";
  const standing = `${done.speaker} has ${seconds(done.speech_seconds)} of speech: ${done.advice}.`;
  return [
    line("good", `${counted(done.added, "recording")} added${repeats}. ${standing}`),
    ...done.notes.map((note) => findingLine(note, section)),
    ...done.failures.map(failed),
  ];
}

function speaker() {
  input.value = name();
  input.reportValidity();
  return input.value;
}

const doing = "Learning the voice…";
attachSource(section, { doing, use, speaker, onProgress, fields: passageFields(), transcript: true, longest: 120, multiple: true });
addEventListener("enrol", ({ detail }) => {
  location.hash = "enrol";
  input.value = detail;
  showMeter();
});
input.oninput = showMeter;
addEventListener("speakers", showMeter);
// The old name, left in the box, would be enrolled anew as a second person.
addEventListener("renamed", ({ detail: { from, to } }) => {
  if (name() === from) input.value = to;
});
