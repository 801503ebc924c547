// Who spoke when: a lane for each speaker and a list of turns, both tied to the player.

import { verdict } from "../answers.js";
import { call } from "../api.js";
import { $, asFile, avatar, clock, counted, download, el, forget, label, line, media, percent, tint } from "../dom.js";
import { attachSource } from "../source.js";

const section = $("#timeline");
const result = $(".result", section);

async function use(files, { speaker: _, ...options }) {
  forget(result);
  const turns = await call("POST", "timeline", { files, ...options });
  if (!turns.length) return line("note", "No turn was long enough to name.");
  const audio = media("audio", files[0], { controls: true, ariaLabel: files[0].name });
  const bySpeaker = Map.groupBy(turns, (turn) => turn.speaker);
  const end = turns.reduce((latest, turn) => Math.max(latest, turn.end), 0);
  const share = (time) => `${(100 * time) / end}%`;

  function play(time) {
    audio.currentTime = time;
    audio.play().catch(() => {}); // `onerror` tells of a file that cannot be played
  }

  // The lanes are for the pointer; the list of turns does the same by keyboard.
  const block = (turn) =>
    el("i", {
      title: `${clock(turn.start)} to ${clock(turn.end)}`,
      style: { left: share(turn.start), width: share(turn.end - turn.start) },
      onclick: () => play(turn.start),
    });
  const lane = ([speaker, own]) => {
    const total = own.reduce((sum, turn) => sum + turn.end - turn.start, 0);
    const who = el("span", { className: "row" }, label(speaker), el("small", {}, clock(total)));
    return el("div", { style: tint(speaker) }, who, el("span", { className: "lane" }, own.map(block)));
  };
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((part) => el("span", {}, clock(part * end)));
  const lanes = el("div", { className: "lanes" }, [...bySpeaker].map(lane), el("div", { className: "scale" }, ticks));
  const buttons = turns.map((turn) =>
    el(
      "button",
      { onclick: () => play(turn.start), style: tint(turn.speaker) },
      avatar(turn.speaker),
      verdict(turn),
      turn.speaker !== null && el("small", {}, percent(turn.probability)),
      el("span", { className: "muted" }, `${clock(turn.start)} – ${clock(turn.end)}`),
    ),
  );
  const list = el("ol", { className: "turns", ariaLabel: "Turns" }, buttons.map((button) => el("li", {}, button)));

  let current;
  audio.ontimeupdate = () => {
    const now = audio.currentTime;
    lanes.style.setProperty("--now", share(Math.min(now, end)));
    const playing = buttons[turns.findLastIndex((turn) => turn.start <= now + 0.01 && now < turn.end)];
    if (playing === current) return;
    current?.removeAttribute("aria-current");
    current = playing;
    current?.setAttribute("aria-current", "true");
    if (current && !list.matches(":hover")) list.scrollTo({ top: current.offsetTop - list.clientHeight / 2 });
  };
  audio.onerror = () => audio.replaceWith(line("note", "This browser cannot play that kind of file."));
  const save = el("button", { onclick: () => download(asFile(turns), "timeline.json") }, "Save as JSON");
  result.append(lanes, audio, el("div", { className: "row" }, el("h3", {}, "Turns"), save), list);
  const notes = new Set(turns.map(({ note }) => note).filter(Boolean));
  return [
    line("good", `${counted(turns.length, "turn")} in ${files[0].name}. Choose one to hear it.`),
    ...[...notes].map((note) => line("note", note)),
  ];
}

attachSource(section, { doing: "Following the conversation…", use, keepsTakes: true, longest: 4 * 3600 });
