// One archived recording: its transcript beside its audio. The address is #recording/ID, or #recording/ID/SECONDS.

import { call, saveButton } from "../api.js";
import { change, moveTurn, rename } from "../changes.js";
import { conversation, who } from "../conversation.js";
import { $, act, ask, clock, counted, el, fileName, forget, line, report, stem } from "../dom.js";

const NAMELESS = "Unknown voice";
const FORMATS = { txt: "Text", srt: "Subtitles (SRT)", vtt: "Subtitles (VTT)", csv: "CSV" };
const section = $("#recording");
const result = $(".result", section);
const picker = $("[type=file]", section);
let open = null; // This holds the `id` and the `audio` of the recording on show.

function changeButton(turn) {
  const owner = who(turn, NAMELESS).textContent;
  const about = `${owner}, ${clock(turn.start)} to ${clock(turn.end)}${turn.text && `: “${turn.text.slice(0, 120)}${turn.text.length > 120 ? "…" : ""}”`}`;
  const onclick = () => {
    open.audio.pause();
    act(section, () => moveTurn(turn, about, owner));
  };
  return el("button", { className: "quiet", ariaLabel: `Change the speaker at ${clock(turn.start)}`, onclick }, "Change");
}

const renameButton = (speaker) =>
  el("button", { className: "quiet", ariaLabel: `Rename ${speaker}`, onclick: () => act(section, () => rename(speaker)) }, "Rename");

async function drop({ id, path, audio_kept }) {
  const what = `Its turns and words${audio_kept ? ", and the gallery's copy of its audio," : ""} are erased, with any unnamed voice that is heard nowhere else.`;
  const content = line("lead", `${what} People whom you have named stay, with their samples. This cannot be undone.`);
  if (!(await ask(`Erase ${fileName(path)}?`, content, "Erase", "danger"))) return;
  await change(["DELETE", `archive/${id}`]);
  location.replace("#recordings");
}

// Draws the turns afresh. The player and the place in the list stay as they are.
async function draw(mine) {
  const [recordings, turns] = await Promise.all([call("GET", "archive"), call("GET", "search", { recording: mine.id })]);
  if (mine !== open) return;
  const recording = recordings.find(({ id }) => id === mine.id);
  const { path, seconds, has_transcript } = recording;
  const { lanes, list, play } = conversation(turns, mine.audio, { nameless: NAMELESS, action: changeButton, naming: renameButton, length: seconds });
  const scrolled = $(".turns", result)?.scrollTop ?? 0;
  const save = ([format, text]) => saveButton(section, text, `${stem(path)}.${format}`, ["GET", "search", { recording: mine.id, format }]);
  $("h2", section).replaceChildren(el("bdi", {}, fileName(path)));
  $(".lead", section).textContent =
    `${clock(seconds)}, ${counted(turns.length, "turn")}. Choose a turn to hear it.` +
    (has_transcript ? "" : " It has no words until you add a transcript.");
  $(".above", section).replaceChildren(lanes);
  result.replaceChildren(
    list,
    el("div", { className: "actions saving" }, el("b", {}, "Download"), Object.entries(FORMATS).map(save)),
    el(
      "div",
      { className: "actions saving" },
      el("button", { onclick: () => picker.click() }, has_transcript ? "Replace the transcript" : "Add a transcript"),
      el("button", { className: "danger", onclick: () => act(section, () => drop(recording)) }, "Erase this recording"),
    ),
  );
  list.scrollTop = scrolled;
  return play;
}

// An <audio> element cannot send the token, so the page fetches the whole sound, which is some 14 MB an hour.
async function fetchAudio(mine) {
  const sound = await call("GET", `archive/${mine.id}/audio`);
  if (mine === open) mine.audio.src = URL.createObjectURL(sound);
}

function close() {
  open?.audio.pause();
  open = null;
  for (const part of [".above", ".player", ".result", ".lead"]) forget($(part, section));
}

section.addEventListener("show", ({ detail: [id, time] }) => {
  close();
  const audio = el("audio", { controls: true, ariaLabel: "The recording" });
  const mine = (open = { id: Number(id), audio });
  $("h2", section).textContent = "Recording";
  report(section, "Loading…", async () => {
    const play = await draw(mine);
    if (mine !== open) return;
    audio.onerror = () => audio.replaceWith(line("note", "This browser cannot play Ogg Opus audio."));
    await fetchAudio(mine);
    if (mine !== open) return;
    $(".player", section).append(audio);
    if (Number(time) >= 0) play(Number(time));
  });
});
section.addEventListener("leave", close);
picker.onchange = () => {
  const [segments] = picker.files;
  picker.value = "";
  act(section, async () => {
    await change(["PUT", `archive/${open.id}/transcript`, { segments }]);
    return `The words are now those of ${segments.name}.`;
  });
};
addEventListener("changed", () => open && draw(open).catch(() => {}));
// A removed person falls silent in the gallery's copy, and must do so in this one too.
addEventListener("renamed", ({ detail: { to } }) => open && !to && fetchAudio(open).catch(() => {}));
