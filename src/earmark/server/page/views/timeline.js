// Who spoke when in a recording that the server does not keep.

import { call, saveButton } from "../api.js";
import { conversation } from "../conversation.js";
import { $, asFile, counted, download, el, forget, line, media, stem } from "../dom.js";
import { speakers } from "../people.js";
import { attachSource, field } from "../source.js";

const FORMATS = { txt: "Text", srt: "Subtitles", csv: "CSV" };
const section = $("#timeline");
const result = $(".result", section);

// With nobody enrolled, voices can still be told apart. The read-only token learns of that only by being refused.
async function turnsOf(request) {
  try {
    if (speakers?.length !== 0) return ["timeline", await call("POST", "timeline", request)];
  } catch (error) {
    if (error.status !== 409) throw error;
  }
  return ["diarize", await call("POST", "diarize", request)];
}

async function use(files, { speaker: _, take: __, ...options }) {
  forget(result);
  const request = { files, ...options };
  const [{ name }] = files;
  const [route, turns] = await turnsOf(request);
  const audio = media("audio", files[0], { controls: true, ariaLabel: name });
  audio.onerror = () => audio.replaceWith(line("note", "This browser cannot play that kind of file."));
  const { lanes, list } = conversation(turns, audio, { nameless: route === "timeline" ? "Stranger" : "Voice" });
  // The server has kept nothing, so for each of these it hears the recording again.
  const save = ([format, text]) => saveButton(section, text, `${stem(name)}.${format}`, ["POST", route, { ...request, format }]);
  const json = el("button", { onclick: () => download(asFile(turns), "timeline.json") }, "JSON");
  result.append(lanes, audio, list, el("div", { className: "actions saving" }, el("b", {}, "Download"), Object.entries(FORMATS).map(save), json));
  const notes = new Set(turns.map(({ note }) => note).filter(Boolean));
  const unnamed = route === "diarize" ? " Nobody is enrolled, so the voices are numbered." : "";
  return [
    line("good", `${counted(turns.length, "turn")} in ${name}. Choose one to hear it.${unnamed}`),
    ...[...notes].map((note) => line("note", note)),
  ];
}

const fields = [field("speakers", "How many people speak", "found by itself", { type: "number", min: 1 })];
attachSource(section, { doing: "Following the conversation…", use, fields, transcript: true, keepsTakes: true, longest: 4 * 3600 });
