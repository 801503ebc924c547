// Changes to who is who, each with the question that confirms it. Each resolves to a sentence that says what was done,
// or to nothing if it was called off. Views hear of them through the events "renamed" and "changed".

import { call, named } from "./api.js";
import { ask, el, line } from "./dom.js";
import { refresh, speakers } from "./people.js";

const ERASED = "The audio and what was learnt from it are erased. This cannot be undone.";

// `from` and `to` tell of a name that the change takes out of use, where `to` is "" for an erasure. `recording` is an
// enrolled recording that it erases or moves.
export async function change(request, { from, to, recording } = {}) {
  const answer = await call(...request);
  if (from !== undefined) dispatchEvent(new CustomEvent("renamed", { detail: { from, to } }));
  await refresh().catch(() => {}); // The change stands even if the list cannot be fetched.
  dispatchEvent(new CustomEvent("changed", { detail: { from, recording } }));
  return answer;
}

// The name in use that was typed, in any case, or else the typed name as the server would store it.
export function asEnrolled(typed, except) {
  const name = typed.normalize().trim();
  const names = speakers.map(({ speaker }) => speaker).filter((other) => other !== except);
  return names.includes(name) ? name : (names.find((other) => other.toLowerCase() === name.toLowerCase()) ?? name);
}

export const nameField = (properties) => {
  const input = el("input", { maxLength: 200, autocomplete: "off", ...properties });
  input.setAttribute("list", "names");
  return input;
};

const mergeWarning = (from, to = "that person") =>
  line("lead", `All of ${from}'s recordings and turns go to ${to}, and the name ${from} goes. This cannot be undone.`);

async function merged(from, to) {
  await change(["POST", named("merge", from), { into: to }], { from, to });
  return `Merged ${from} into ${to}.`;
}

export async function mergeInto(from, to) {
  const content = [line("", `Is ${from} the same person as ${to}?`), mergeWarning(from, to)];
  if (await ask(`${to} is here already`, content, "Merge")) return merged(from, to);
}

// Renames a speaker, or offers a merge if the name is in use.
export async function giveName(from, typed) {
  await refresh();
  const to = asEnrolled(typed, from);
  if (to !== from && speakers.some(({ speaker }) => speaker === to)) return mergeInto(from, to);
  await change(["PATCH", named("speakers", from), { to }], { from, to });
  return `${from} is now ${to}, in every recording.`;
}

export async function rename(from) {
  const input = el("input", { value: from, required: true, maxLength: 200, onfocus: () => input.select() });
  if (await ask(`Rename ${from}`, [line("lead", "Every recording gets the new name."), el("label", {}, "New name", input)], "Rename")) return giveName(from, input.value);
}

export async function merge(from) {
  const others = speakers.map((other) => other.speaker).filter((name) => name !== from);
  const options = others.map((value) => el("option", { value }, value));
  const choice = el("select", { required: true }, el("option", { value: "" }, "Choose a person…"), options);
  const content = [mergeWarning(from), el("label", {}, "Is the same person as", choice)];
  if (await ask(`Merge ${from}`, content, "Merge", "danger")) return merged(from, choice.value);
}

export async function remove(speaker) {
  const archive = "So are their turns and words in every recording, where the kept audio falls silent.";
  const content = line("lead", `Their name, their audio and what was learnt from it are erased. ${archive} This cannot be undone.`);
  if (!(await ask(`Remove ${speaker}?`, content, "Remove", "danger"))) return;
  await change(["DELETE", named("speakers", speaker)], { from: speaker, to: "" });
  return `Removed ${speaker}.`;
}

// `about` describes the enrolled recording with this `id`.
export async function eraseRecording(speaker, id, about) {
  await refresh(); // The warning below needs the present count.
  const last = speakers.find((other) => other.speaker === speaker)?.recordings === 1;
  const content = [
    line("lead", about),
    last ? line("note", `This is the last recording of ${speaker}, so ${speaker} is removed too.`) : "",
    line("lead", ERASED),
  ];
  if (!(await ask(`Erase a recording of ${speaker}?`, content, "Erase", "danger"))) return;
  await change(["DELETE", named("speakers", speaker), { recording: id }], { recording: id, ...(last && { from: speaker, to: "" }) });
  return last ? `Erased recording ${id}, and ${speaker} with it.` : `Erased recording ${id} of ${speaker}.`;
}

// Asks who it really is. Resolves to the parameter `to`, which is left out for someone new, or to null if called off.
async function askWho(title, about, suggested = "", more = []) {
  const input = nameField({ value: suggested });
  const hint = line("aside", "Choose or type a name, or leave it empty for a new, unnamed speaker.");
  if (!(await ask(title, [about, el("label", {}, "Who is it?", input), hint, more].flat(), "Move"))) return null;
  return input.value.trim() ? { to: asEnrolled(input.value) } : {};
}

export async function moveRecording(speaker, id, about, suggested) {
  const target = await askWho(`Move a recording of ${speaker}`, line("lead", about), suggested);
  if (!target) return;
  const moved = await change(["POST", "move", { recording: id, ...target }], { recording: id });
  return `Moved recording ${id} to ${moved.speaker}.`;
}

// `about` describes the archive's `turn`, and `owner` is what its speaker is called at present.
export async function moveTurn(turn, about, owner) {
  const choice = (text, checked) => el("label", { className: "choice" }, el("input", { type: "radio", name: "extent", checked }), text);
  const choices = [choice("Only this turn", true), choice(`All that this voice (${owner}) says in this recording`, false)];
  const target = await askWho("Change the speaker", line("lead", about), "", turn.voice ? choices : []);
  if (!target) return;
  const whole_voice = choices[1].control.checked;
  const moved = await change(["POST", "move", { turn: turn.id, whole_voice, ...target }]);
  return `Moved ${whole_voice ? "that voice" : "the turn"} to ${moved.speaker}.`;
}
