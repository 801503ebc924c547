// What Check or an enrolment has found, each with the buttons that mend it.

import { eraseRecording, mergeInto, moveRecording } from "./changes.js";
import { act, el, sentence } from "./dom.js";

const TITLES = {
  mislabelled: "Perhaps someone else",
  duplicate: "One person twice",
  thin: "Too little speech",
  mixed: "Several voices",
  empty: "No speech",
  trimmed: "Other voices left out",
};

// `section` is where the outcome of a button is reported.
export function findingLine(finding, section) {
  const { kind, speaker, other, recording } = finding;
  const message = sentence(finding.message);
  const button = (text, work) => el("button", { onclick: () => act(section, work) }, text);
  const addSpeech = () => dispatchEvent(new CustomEvent("enrol", { detail: speaker }));
  const buttons = [
    kind === "thin" && el("button", { onclick: addSpeech }, "Add speech"),
    kind === "duplicate" && button("Merge them", () => mergeInto(other, speaker)),
    ["mislabelled", "trimmed"].includes(kind) && button("Move it", () => moveRecording(speaker, recording, message, other ?? "")),
    recording && button("Erase it", () => eraseRecording(speaker, recording, message)),
  ];
  const content = [el("b", {}, TITLES[kind]), el("p", {}, message), el("div", { className: "actions" }, buttons)];
  return el("div", { className: "note finding", finding }, content);
}

// Findings stay on show while they are worked through, except those that a change has overtaken.
addEventListener("changed", ({ detail: { from, recording } }) => {
  for (const row of document.querySelectorAll(".finding")) {
    const { speaker, other, recording: id } = row.finding;
    if ((from && [speaker, other].includes(from)) || (recording && id === recording)) row.remove();
  }
});
